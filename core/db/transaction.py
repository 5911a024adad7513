"""The one way to move money. docs/money-flows.md is its guide.

    with locking(Subledger.of(record_id)) as tx:
        service(tx, tx.get(Model, record_id), amount)

A `Transaction` holds subledgers, gives one instance for each of their rows, and saves up its writes, so that many steps
can share a few statements. Any other SQL first sends those writes, and makes it read its rows again.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from django.db import connection
from django.db.models import Model, QuerySet
from django.db.transaction import TransactionManagementError

from core.db import locks
from core.db.batch import Batch, is_broken, open_batch
from core.db.identity_map import IdentityMap, StaleWrite, Tracked
from core.db.locks import LockBusy, NotHeld
from core.db.records import InSubledger, Record, open_transactions
from core.db.snapshots import one_snapshot
from core.db.tables import RowValues, Table, mark_stored, table_of
from core.ids import parse_id, subledger_of
from core.models import Subledger

M = TypeVar("M", bound=Model)
S = TypeVar("S", bound=InSubledger)
R = TypeVar("R", bound=Record)


class Transaction:
    def __init__(self, batch: Batch, *, is_shared: bool = False, is_read_only: bool = False) -> None:
        self._batch, self._is_shared, self._is_read_only = batch, is_shared, is_read_only
        self._is_open = True
        self._callbacks_before = len(connection.run_on_commit)
        self._held_at: dict[str, set[int]] = {}  # By savepoint.
        self._appended: list[tuple[Table[Any], Model, RowValues]] = []  # New rows whose ID the database gives.
        self._instances = IdentityMap(batch)
        self._clear_unsent()

    def lock(self, *subledgers: Subledger) -> None:
        """Takes more locks. Waiting out of order could deadlock, so such a lock is taken only if it is free."""
        batch = self._open_batch()
        if not (wanted := [subledger for subledger in subledgers if subledger.id not in batch.held]):
            return
        if self._is_read_only:
            raise NotHeld("A transaction from `reading` takes no locks")
        is_in_order = not batch.held or min(subledger.id for subledger in wanted) > max(batch.held)
        batch.lock(wanted, wait=is_in_order and not self._is_shared)
        if any(subledger.id not in batch.held for subledger in wanted):
            raise LockBusy(*wanted)

    def require(self, subledger: int) -> None:
        if subledger not in self._open_batch().held:
            raise NotHeld(f"The transaction has not locked the subledger {subledger}")

    def get(self, model: type[R], record_id: object) -> R:
        if record := self.find(model, record_id):
            return record
        raise model.DoesNotExist(f"No {model.__name__} has the ID {record_id}")

    def find(self, model: type[R], record_id: object) -> R | None:
        """Takes any text, since IDs arrive in URLs and webhooks."""
        parsed = parse_id(record_id)
        return next(iter(self.filter(model, subledger_of(parsed), id=parsed)), None) if parsed else None

    def filter(self, model: type[S], subledger: int, **wanted: Any) -> list[S]:
        """The rows with these values, in no order. A value can be a set, or `Above`."""
        batch, table = self._open_batch(), table_of(model)
        if not self._is_read_only:
            self.require(subledger)
        if any({table, (table, subledger)} & unsent for unsent in (self._incomplete, batch.cache.incomplete)):
            self.flush()
        return self._instances.read(table, table.typed({"subledger": subledger, **wanted}))

    def select(self, rows: QuerySet[S]) -> list[S]:
        """As `filter`, for a condition that only the ORM can state. It costs a statement every time."""
        self.flush()
        with self._batch.own_sql():
            found = list(rows.all())
        for subledger in {record.subledger for record in found} if not self._is_read_only else ():
            self.require(subledger)
        return [self._instances.adopt(table_of(rows.model), record) for record in found]

    def settings(self, model: type[M], **wanted: Any) -> list[M]:
        """Copies of rows that lie in no subledger, such as merchants, read once for a batch. The ORM changes them."""
        if issubclass(model, InSubledger):
            raise TypeError(f"A {model.__name__} lies in a subledger. Read it with `tx.get` or `tx.filter`")
        table = table_of(model)
        return [table.record(row) for row in self._open_batch().rows(table, table.typed(wanted))]

    def total(self, name: object, key: object, read: Callable[[set[Any]], Mapping[Any, int]]) -> int:
        """A sum such as a balance, with what `add_to_total` has added since it was stored.

        `read` gives the stored sums of some keys, and must change nothing. It is called once for a batch's peers.
        """
        stored = self.read_once(name, key, read) or 0
        return stored + self._batch.unsent_totals[name, key] + self._totals[name, key]

    def read_once(self, name: object, key: object, read: Callable[[set[Any]], Mapping[Any, Any]]) -> Any:
        """What `read` finds stored for a key, as for `total`. It does not see the writes that are not sent yet."""
        batch = self._open_batch()
        if (name, key) not in batch.cache.totals:
            keys = batch.cache.with_peers({key})
            with batch.own_sql():
                found = read(keys)
            batch.cache.totals |= {(name, each): found.get(each) for each in keys}
        return batch.cache.totals[name, key]

    def add_to_total(self, name: object, key: object, amount: int) -> None:
        """Says how a write that is not sent yet will change a sum."""
        self._totals[name, key] += amount

    def save(self, record: InSubledger) -> None:
        """Takes a new row, or one that came from this transaction. Any other copy could be stale, and is refused."""
        self.require(record.subledger)
        table = table_of(type(record))
        if record.pk is not None:
            self._instances.add(table, record)
        elif table.has_save_hooks():
            record.save()
        else:
            row = table.row(record)
            self._appended.append((table, record, row))
            self._incomplete.add((table, record.subledger))
            self._writes.append((table.insert, row))

    def write(self, statement: str, row: RowValues, *, changes: tuple[type[Model], ...]) -> None:
        """Saves up a row for a statement that takes a JSON array of `rows`, and names the models that it writes to."""
        self._open_batch()
        self._writes.append((statement, row))
        self._incomplete.update(map(table_of, changes))

    def flush(self) -> None:
        """Sends the writes so far."""
        batch = self._open_batch()
        if self._is_shared and "step" not in self._held_at:
            # Until now, dropping this step's writes was enough to undo it.
            batch.send()
            batch.execute("SAVEPOINT step")
            self._held_at["step"] = set(batch.held)
            batch.cache.is_prefetching = False  # Each statement empties the cache, so it would be wasted.
        self._pass_writes_to_batch()
        batch.send()
        self._instances.mark_outdated()

    def refresh(self, record: InSubledger) -> None:
        """Comes before `refresh_from_db()`, whose values would otherwise pass for changes to write."""
        if self._instances.find(record):
            self.flush()
            self._instances.refresh(table_of(type(record)), record.subledger)

    @contextmanager
    def saving(self, record: InSubledger, update_fields: Collection[str] | None = None) -> Iterator[None]:
        """Surrounds Django's `save()`, so that it writes no stale value, and its change is not written again."""
        tracked = self._instances.find(record)
        if not tracked or tracked.is_saving:
            yield
            return
        self.require(record.subledger)
        self._instances.refresh(table := table_of(type(record)), record.subledger)
        tracked.is_saving = True
        try:
            yield
        finally:
            tracked.is_saving = False
        saved = table.row(record)
        if update_fields is not None:
            columns = {cast(Any, record._meta.get_field(name)).attname for name in update_fields}
            saved = (tracked.stored or {}) | {name: saved[name] for name in columns & saved.keys()}
        tracked.stored = saved
        self._instances.mark_outdated()

    def can_roll_back(self) -> bool:
        """Not once a statement has failed with no savepoint before it, which takes the whole batch with it."""
        return "step" in self._held_at or not is_broken()

    def roll_back(self) -> None:
        """Undoes a step of a shared commit, and keeps the locks that it began with. Read its rows again afterwards."""
        if not self._is_shared:
            raise TransactionManagementError("Only a step of a shared commit rolls back. Use `atomic()`")
        if "step" in self._held_at:
            connection.needs_rollback = False
            self._batch.drop_unsent()
            self._batch.execute("ROLLBACK TO SAVEPOINT step")
            self._batch.held = set(self._held_at["step"])
        del connection.run_on_commit[self._callbacks_before :]
        self._instances, self._appended = IdentityMap(self._batch), []
        self._clear_unsent()

    @contextmanager
    def running(self) -> Iterator["Transaction"]:
        """Watches the connection for other SQL. If the block succeeds, the batch gets its writes."""
        open_transactions.stack.append(self)
        try:
            with connection.execute_wrapper(self._around_other_sql):
                yield self
                if any(table.row(record) != row for table, record, row in self._appended):
                    raise StaleWrite("A new row with a serial ID was changed after `tx.save`. Read it back first")
                self._pass_writes_to_batch()
            if "step" in self._held_at:
                self._batch.execute("RELEASE SAVEPOINT step")
            else:
                self._batch.cache.is_prefetching = True
        finally:
            self._is_open = False
            open_transactions.stack.remove(self)

    def _open_batch(self) -> Batch:
        if not self._is_open:
            raise TransactionManagementError("This transaction has ended")
        return self._batch

    def _clear_unsent(self) -> None:
        self._writes: list[tuple[str, RowValues]] = []
        self._totals: Counter[object] = Counter()
        self._incomplete: set[object] = set()

    def _pass_writes_to_batch(self) -> None:
        batch, changes = self._batch, list(self._instances.changes())
        for _, _, row in changes:  # Whatever can raise comes first, so that the batch gets all or nothing.
            self.require(row["subledger"])
        if with_hooks := [tracked for table, tracked, _ in changes if table.has_save_hooks()]:
            self._save_singly(with_hooks)
            self._pass_writes_to_batch()
            return
        for table, tracked, row in changes:
            batch.save(table, row, is_new=tracked.stored is None)
            tracked.stored = row
            mark_stored(tracked.record)
        for statement, row in self._writes:
            batch.write(statement, row)
        batch.unsent_totals.update(self._totals)
        batch.cache.incomplete |= self._incomplete
        self._clear_unsent()

    def _save_singly(self, waiting: list[Tracked]) -> None:
        for tracked in waiting:  # Each `save()` flushes, and must not start the next one from within.
            tracked.is_saving = True
        try:
            for tracked in waiting:
                tracked.is_saving = False
                with self.saving(tracked.record):
                    tracked.record.save(force_insert=tracked.stored is None)
        finally:
            for tracked in waiting:
                tracked.is_saving = False

    def _around_other_sql(self, execute: Callable[..., Any], sql: Any, *arguments: Any) -> Any:
        """Even a SELECT can call a function that writes, so no statement is taken to be harmless."""
        if self._batch.is_own_sql:
            return execute(sql, *arguments)
        text = str(sql)
        if text.startswith("ROLLBACK TO SAVEPOINT"):
            result = execute(sql, *arguments)
            self._batch.held = set(self._held_at[text.split()[-1]])
            self._batch.drop_unsent()
            self._clear_unsent()
            self._instances.revert()
            return result
        self.flush()
        if text.startswith("SAVEPOINT"):
            self._held_at[text.split()[-1]] = set(self._batch.held)
        return execute(sql, *arguments)


@contextmanager
def locking(*subledgers: Subledger, wait_seconds: float | None = None) -> Iterator[Transaction]:
    """A transaction that holds these subledgers. It raises `LockBusy` where it would wait too long for any lock."""
    with open_batch(wait_seconds=wait_seconds or locks.LOCK_WAIT_SECONDS) as batch:
        batch.lock(subledgers, wait=True)
        with Transaction(batch).running() as tx:
            yield tx


@contextmanager
def reading() -> Iterator[Transaction]:
    """A transaction that reads any subledger, all as of one moment, and writes nothing."""
    with one_snapshot(), Transaction(Batch(wait_seconds=0), is_read_only=True).running() as tx:
        yield tx
