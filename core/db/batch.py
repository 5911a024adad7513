"""What the steps of one database transaction share: its locks, the rows read so far, and the writes not yet sent."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection, transaction
from psycopg.pq import TransactionStatus

from core.db import locks
from core.db.row_cache import RowCache
from core.db.tables import Filter, RowValues, Table, parameters_for
from core.models import Subledger


class Batch:
    def __init__(self, *, wait_seconds: float) -> None:
        self._limit_to_set = wait_seconds
        self.held: set[int] = set()
        self.cache = RowCache()
        self.unsent_totals: Counter[object] = Counter()
        self.is_own_sql = False
        self._unsent: dict[str, dict[object, RowValues]] = defaultdict(dict)  # By statement, and then by the row's ID.

    def lock(self, subledgers: Sequence[Subledger], *, wait: bool) -> None:
        with self.own_sql():
            self.held |= locks.take(subledgers, wait=wait, limit_seconds=self._limit_to_set)
        self._limit_to_set = 0
        self.cache.totals.clear()  # One may have been prefetched before its lock was held.

    def rows(self, table: Table[Any], wanted: Filter) -> list[RowValues]:
        if not self.cache.knows(table, wanted):
            wider = self.cache.with_prefetch(wanted, self.held)
            with self.own_sql():
                self.cache.add_query(table, wider, table.select(wider))
        return self.cache.rows(table, wanted)

    def save(self, table: Table[Any], row: RowValues, *, is_new: bool) -> None:
        is_unsent = row["id"] in self._unsent.get(table.insert, ())
        # A second insert of one ID is sent too, for the database to refuse.
        key = object() if is_new and is_unsent else row["id"]
        self._unsent[table.insert if is_new or is_unsent else table.update][key] = row
        self.cache.put(table, row)

    def write(self, statement: str, row: RowValues) -> None:
        self._unsent[statement][object()] = row

    def send(self) -> None:
        """Each statement goes once, with a JSON array of its rows."""
        if self._unsent:
            with self.own_sql(), connection.cursor() as cursor:
                cursor.execute(
                    ";".join(
                        cursor.mogrify(sql, parameters_for(list(rows.values()))) for sql, rows in self._unsent.items()
                    )
                )
        self.drop_unsent()  # Only now, so that a caller who swallows an error cannot commit without them.

    def drop_unsent(self) -> None:
        self._unsent.clear()
        self.unsent_totals.clear()
        self.cache.clear()

    def execute(self, sql: str) -> None:
        with self.own_sql(), connection.cursor() as cursor:
            cursor.execute(sql)

    @contextmanager
    def own_sql(self) -> Iterator[None]:
        """Marks SQL that the batch sends itself, as opposed to the ORM's or anyone else's."""
        before, self.is_own_sql = self.is_own_sql, True
        try:
            yield
        finally:
            self.is_own_sql = before


def is_broken() -> bool:
    return connection.needs_rollback or connection.connection.info.transaction_status == TransactionStatus.INERROR


def require_sound_transaction() -> None:
    """After an error that someone swallowed, Django would roll back in silence."""
    if is_broken():
        raise transaction.TransactionManagementError("A statement failed, and its error was caught outside `atomic()`")


def require_no_transaction() -> None:
    if connection.in_atomic_block:
        raise transaction.TransactionManagementError(
            "Money moves in a transaction of its own. Pass on the `tx` that is open, or put `atomic()` inside it"
        )


@contextmanager
def open_batch(*, wait_seconds: float) -> Iterator[Batch]:
    require_no_transaction()
    batch = Batch(wait_seconds=wait_seconds)
    try:
        with transaction.atomic():
            yield batch
            require_sound_transaction()
            batch.send()
    except OperationalError as error:
        if locks.is_lock_conflict(error):
            raise locks.LockBusy from error
        raise
