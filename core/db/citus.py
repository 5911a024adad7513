"""What the product needs to know of a Citus cluster while it runs. `ops/distribution.py` makes one."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from core.db.snapshots import one_snapshot


def is_installed() -> bool:
    return _finds("SELECT FROM pg_extension WHERE extname = 'citus'")


def is_distributed() -> bool:
    return is_installed() and _finds("SELECT FROM pg_dist_partition WHERE logicalrelid::text = 'core_subledger'")


@contextmanager
def one_moment() -> Iterator[None]:
    """`one_snapshot`, and on a cluster the same one on every node."""
    on_a_cluster = is_distributed()
    with one_snapshot():
        if on_a_cluster:
            with transaction.atomic(), connection.cursor() as cursor:
                # Each commit that spans nodes writes here, so none is half done while they take their snapshots.
                cursor.execute("LOCK pg_dist_transaction IN EXCLUSIVE MODE")
                cursor.execute("SELECT FROM core_subledger LIMIT 1")
                transaction.set_rollback(True)  # Frees the lock.
        yield


def _finds(sql: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.rowcount > 0
