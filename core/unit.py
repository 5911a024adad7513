"""A unit of work: a transaction that saves up its writes, and remembers what it read under its locks.

Code that moves money handles one record at a time, and this lets a hundred records share a few statements.
It changes nothing that the code can see: every read gives a fresh copy, and other SQL first sends the writes.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from django.db import connection, transaction
from django.db.models import Model

from core.memory import Memory
from core.tables import Filter, M, Row, Table, as_array, mark_stored, table

_HARMLESS = ("SELECT", "SAVEPOINT", "RELEASE")  # Any other statement may change rows that were read.


class Unit:
    def __init__(self) -> None:
        self.held: set[int] = set()  # The locked subledgers.
        self.memory = Memory()
        self._held_at: dict[str, set[int]] = {}  # By savepoint.
        self._unsent: dict[str, dict[object, Row]] = defaultdict(dict)  # By statement and ID.
        self._own_sql = False

    def rows(self, source: Table[Any], wanted: Filter) -> list[Row]:
        subledger = wanted.get("subledger")
        if subledger is not None and (type(subledger) is set or subledger not in self.held):
            return self._stored(source, wanted)
        if self.memory.awaits_an_id(source, subledger):
            self.send()
            self.memory.forget()
        if not self.memory.knows(source, wanted):
            wider = self.memory.widen(wanted, self.held)
            with self._unwatched():
                self.memory.learn(source, wider, source.select(wider))
        return self.memory.rows(source, wanted)

    def _stored(self, source: Table[Any], wanted: Filter) -> list[Row]:
        if source.insert in self._unsent or source.update in self._unsent:
            self.send()
        with self._unwatched():
            return source.select(wanted)

    def save(self, record: Model) -> None:
        target = table(type(record))
        row, is_new = target.row(record), record._state.adding
        is_unsent = row["id"] in self._unsent.get(target.insert, ())
        if is_new and is_unsent:
            self.send()  # So that the database refuses the second one.
        if self.memory.keep(target, row) or is_new:
            self.write(target.insert if is_new or is_unsent else target.update, row, row["id"])
        mark_stored(record)

    def write(self, statement: str, row: Row, key: object = None) -> None:
        """The statement takes a JSON array of `rows`. A later row replaces an unsent one with the same key."""
        self._unsent[statement][key or object()] = row

    def send(self) -> None:
        if self._unsent:
            with self._unwatched(), connection.cursor() as cursor:
                cursor.execute(";".join(cursor.mogrify(sql, _parameters(rows)) for sql, rows in self._unsent.items()))
            self._unsent.clear()  # Only now, so that a caller who swallows the error cannot commit without them.

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        self._own_sql = True
        try:
            yield
        finally:
            self._own_sql = False

    def watch(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        if not self._own_sql:
            if sql.startswith("SAVEPOINT"):
                self._held_at[sql.split()[-1]] = set(self.held)
            elif sql.startswith("ROLLBACK"):  # To a savepoint, which sent all that came before it.
                self._unsent.clear()
                self.held = set(self._held_at[sql.split()[-1]])
            self.send()
            if not sql.startswith(_HARMLESS):
                self.memory.forget()
        return execute(sql, *arguments)


def _parameters(rows: dict[object, Row]) -> dict[str, Any]:
    return {
        "rows": msgspec.json.encode(list(rows.values())).decode(),
        "ids": as_array([row.get("id") for row in rows.values()]),
        "subledgers": as_array([row.get("subledger") for row in rows.values()]),
    }


class _Open(threading.local):
    unit: Unit | None = None


_open = _Open()


@contextmanager
def unit_of_work() -> Iterator[Unit]:
    """Inside another, it joins that one, and so makes no savepoint."""
    with transaction.atomic(savepoint=not _open.unit):
        if _open.unit:
            yield _open.unit
            return
        _open.unit = unit = Unit()
        try:
            with connection.execute_wrapper(unit.watch):
                yield unit
            unit.send()
        finally:
            _open.unit = None


def current() -> Unit:
    """Outside a unit of work, one that remembers nothing."""
    return _open.unit or Unit()


def fetch(model: type[M], **wanted: Any) -> list[M]:
    """The rows with these values, in no order. Without a `subledger`, it is for settings, and reads them once."""
    source = table(model)
    return [source.record(row) for row in current().rows(source, wanted)]


@contextmanager
def writing() -> Iterator[Unit]:
    """What the block writes is sent when the unit of work ends, or at once if there is none."""
    unit = current()
    yield unit
    if unit is not _open.unit:
        unit.send()
