"""What always holds. Each app's `audit.py` states its own, as searches for rows that break them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

from core.locks import one_snapshot

Check = Callable[[], Iterable[object]]
CHECKS: dict[str, Check] = {}
EXAMPLES_SHOWN = 10


class BrokenInvariant(Exception):
    pass


def invariant(statement: str) -> Callable[[Check], Check]:
    return lambda check: CHECKS.setdefault(statement, check)


def offenders(sql: str, *parameters: object) -> list[str]:
    """Describes the rows that a query finds, by their column names."""
    with connection.cursor() as cursor:
        cursor.execute(f"{sql} LIMIT {EXAMPLES_SHOWN}", parameters)  # type: ignore[arg-type]
        columns = [column.name for column in cursor.description]
        return [", ".join(map("{} {}".format, columns, row)) for row in cursor.fetchall()]


@contextmanager
def _one_moment(cursor: CursorWrapper) -> Iterator[None]:
    """`one_snapshot`, and on a Citus cluster the same one on every node."""
    cursor.execute("SELECT to_regclass('pg_dist_transaction')")
    [commits_across_nodes] = cursor.fetchone()
    with one_snapshot():
        if commits_across_nodes:
            with transaction.atomic():
                # Each such commit writes here, so none is half done while the nodes take their snapshots.
                cursor.execute(f"LOCK {commits_across_nodes} IN EXCLUSIVE MODE")
                cursor.execute("SELECT FROM core_subledger LIMIT 1")
                transaction.set_rollback(True)  # Frees the lock.
        yield


def run_checks() -> dict[str, list[str]]:
    """Each statement with some of the rows that break it, all read from one snapshot."""
    with connection.cursor() as cursor, _one_moment(cursor):
        # Every check reads whole tables. With statistics that lag a burst of writes, a nested loop takes hours.
        cursor.execute("SET LOCAL enable_nestloop = off")
        return {statement: [str(row) for row in islice(check(), EXAMPLES_SHOWN)] for statement, check in CHECKS.items()}
