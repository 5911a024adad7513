"""One instance for each row that a transaction has handed out, beside that row as it was last read or written."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Model

from core.db.batch import Batch
from core.db.tables import Filter, RowValues, Table, matches


class StaleWrite(Exception):
    """Saving this instance would overwrite a change that it does not know of."""


@dataclass(slots=True)
class Tracked:
    record: Any
    stored: RowValues | None  # None until it is inserted.
    is_saving: bool = False  # Django's `save()` is writing it, so nothing else may write or refresh it.


class IdentityMap:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._groups: dict[tuple[Table[Any], int], dict[object, Tracked]] = defaultdict(dict)  # By subledger and ID.
        self._outdated: set[tuple[Table[Any], int]] = set()

    def read(self, table: Table[Any], wanted: Filter) -> list[Any]:
        group = self.refresh(table, wanted["subledger"])
        if type(id_ := wanted.get("id")) is not set and id_ in group:
            candidates = [group[id_]]
        else:
            for row in self._batch.rows(table, wanted):
                if row["id"] not in group:
                    group[row["id"]] = Tracked(table.record(row), row)
            candidates = list(group.values())
        return [tracked.record for tracked in candidates if matches(vars(tracked.record), wanted)]

    def adopt(self, table: Table[Any], record: Any) -> Any:
        """Takes a copy that the ORM has just read, and returns the one instance of that row."""
        group, row = self._groups[table, record.subledger], table.row(record)
        _merge(table, group.setdefault(record.pk, Tracked(record, row)), row)
        return group[record.pk].record

    def add(self, table: Table[Any], record: Any) -> None:
        """Takes a new record, or one that it has handed out."""
        group = self._groups[table, record.subledger]
        if record.pk not in group and record._state.adding:
            group[record.pk] = Tracked(record, None)
        elif record.pk not in group or group[record.pk].record is not record:
            raise StaleWrite(f"This {type(record).__name__} did not come from the transaction. Read it with `tx.get`")

    def find(self, record: Any) -> Tracked | None:
        """What it knows of this very instance, and nothing for another copy of the row."""
        found = (group.get(record.pk) for group in self._groups.values())
        return next((tracked for tracked in found if tracked and tracked.record is record), None)

    def changes(self) -> Iterator[tuple[Table[Any], Tracked, RowValues]]:
        for (table, subledger), group in list(self._groups.items()):
            if (table, subledger) in self._outdated and any(_changed(table, group)):
                self.refresh(table, subledger)
            for id_, tracked, row in _changed(table, group):
                if row["id"] != id_ or row["subledger"] != subledger:
                    raise StaleWrite(f"The ID and the subledger of a {table.model.__name__} cannot change")
                yield table, tracked, row

    def mark_outdated(self) -> None:
        """Other SQL has run, and may have changed any row."""
        self._outdated = set(self._groups)

    def revert(self) -> None:
        """After a rollback to a savepoint, every instance shows its row as it is stored again."""
        self.mark_outdated()
        for (table, subledger), group in list(self._groups.items()):
            for id_, tracked in list(group.items()):
                if tracked.is_saving:
                    continue
                if tracked.stored:
                    table.assign(tracked.record, tracked.stored)
                else:
                    del group[id_]
            self.refresh(table, subledger)

    def refresh(self, table: Table[Any], subledger: int) -> dict[object, Tracked]:
        """Brings the instances up to date, if other SQL has run since they were read."""
        group = self._groups[table, subledger]
        if (table, subledger) in self._outdated:
            if ids := {id_ for id_, tracked in group.items() if tracked.stored and not tracked.is_saving}:
                rows = {row["id"]: row for row in self._batch.rows(table, {"subledger": subledger, "id": ids})}
                for id_ in ids:
                    _merge(table, group[id_], rows.get(id_))
                    if id_ not in rows:
                        del group[id_]
            self._outdated.remove((table, subledger))
        return group


def _changed(table: Table[Any], group: dict[object, Tracked]) -> Iterator[tuple[object, Tracked, RowValues]]:
    for id_, tracked in group.items():
        if not tracked.is_saving and (row := table.row(tracked.record)) != tracked.stored:
            yield id_, tracked, row


def _merge(table: Table[Any], tracked: Tracked, now_stored: RowValues | None) -> None:
    """Brings in what other SQL has changed, unless the instance has meanwhile changed the same from its old value."""
    record: Model = tracked.record
    if tracked.is_saving or (now_stored is None and record.pk is None):  # `delete()` takes the ID away.
        return
    before, own = tracked.stored or {}, table.row(record)
    theirs = {name: value for name, value in (now_stored or {}).items() if value != before[name]}
    if any(own[name] != before[name] for name in (theirs if now_stored else own)):
        raise StaleWrite(f"Other SQL changed this {type(record).__name__}. Read it again with `tx.get`, then change it")
    table.assign(record, theirs)
    tracked.stored = now_stored
