"""A unit of work: a transaction that saves up its writes, and reads all its locked subledgers at once.

Code that moves money handles one record at a time, and this lets a hundred records share a few statements.
It changes nothing that the code can see: every read gives a fresh copy, and other SQL first sends the writes.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
from django.db import connection, transaction
from django.db.models import Model

from core.tables import M, Row, Table, mark_stored, matches, table

_HARMLESS = ("SELECT", "SAVEPOINT", "RELEASE")  # Any other statement may change rows that were read.


class Unit:
    def __init__(self) -> None:
        self.held: dict[int, bool] = {}  # The locked subledgers, and whether each is small.
        self._held_at: dict[str, dict[int, bool]] = {}  # By savepoint.
        self._read: dict[Table[Any], dict[int, dict[object, Row]]] = {}  # By table, subledger and ID.
        self._settings: dict[str, list[Row]] = {}
        self._unsent: dict[str, dict[object, Row]] = defaultdict(dict)  # By statement and ID.
        self._own_sql = False

    def hold(self, subledger: int, *, is_small: bool) -> None:
        self.held[subledger] = is_small
        if is_small:
            self._read.clear()

    def rows(self, source: Table[Any], equal: dict[str, Any]) -> list[Row]:
        subledger = equal.get("subledger")
        if subledger is None:
            if (question := repr((source.name, equal))) not in self._settings:
                self._settings[question] = self._ask(source, partial(source.select, **equal))
            return self._settings[question]
        if type(subledger) is list or not self.held.get(subledger):
            return self._ask(source, partial(source.select, **equal))
        if source not in self._read:
            rows = self._ask(
                source, partial(source.select_whole, [number for number, small in self.held.items() if small])
            )
            self._read[source] = defaultdict(dict)
            for row in rows:
                self._read[source][row["subledger"]][row["id"]] = row
        return [row for row in self._read[source][subledger].values() if matches(row, equal)]

    def _ask(self, source: Table[Any], select: Callable[[], list[Row]]) -> list[Row]:
        if source.insert in self._unsent or source.update in self._unsent:
            self.send()
        with self._unwatched():
            return select()

    def save(self, record: Model) -> None:
        target = table(type(record))
        row, is_new = target.row(record), record._state.adding
        is_unsent = row["id"] in self._unsent.get(target.insert, ())
        if is_new and is_unsent:
            self.send()  # So that the database refuses the second one.
        if target in self._read:
            known = self._read[target][row["subledger"]]
            if row["id"] is None:
                del self._read[target]
            elif known.get(row["id"]) == row and not is_new:
                return
            known[row["id"]] = row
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
                self._held_at[sql.split()[-1]] = dict(self.held)
            elif sql.startswith("ROLLBACK"):  # To a savepoint, which sent all that came before it.
                self._unsent.clear()
                self.held = dict(self._held_at[sql.split()[-1]])
            self.send()
            if not sql.startswith(_HARMLESS):
                self._read.clear()
                self._settings.clear()
        return execute(sql, *arguments)


def _parameters(rows: dict[object, Row]) -> dict[str, Any]:
    return {
        "rows": msgspec.json.encode(list(rows.values())).decode(),
        "ids": list(rows),
        "subledgers": [row.get("subledger") for row in rows.values()],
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


def fetch(model: type[M], **equal: Any) -> list[M]:
    """The rows with these values, in no order. Without a `subledger`, it is for settings, and reads them once."""
    source = table(model)
    return [source.record(row) for row in current().rows(source, equal)]


@contextmanager
def writing() -> Iterator[Unit]:
    """What the block writes is sent when the unit of work ends, or at once if there is none."""
    unit = current()
    yield unit
    if unit is not _open.unit:
        unit.send()
