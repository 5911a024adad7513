"""The settings that a unit of work has read, and the rows that it has read or saved under its locks.

The records of a batch all go the same way. So when one of them asks for the rows of an ID, those of its peers are
read too: the IDs that the batch began with, or that stood in the same column of an earlier read.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from core.ids import subledger_of
from core.tables import Filter, Row, Table, matches


class Memory:
    def __init__(self) -> None:
        self._peers: dict[object, set[Any]] = {}
        self.forget()

    def forget(self) -> None:
        self.totals: dict[object, int] = {}  # Such as a balance. Whoever puts one here keeps it up to date.
        self._rows: dict[tuple[Table[Any], int | None], dict[object, Row]] = defaultdict(dict)  # By subledger and ID.
        self._read: dict[Table[Any], list[Filter]] = defaultdict(list)

    def introduce(self, ids: Iterable[object]) -> None:
        peers = set(filter(None, ids))
        self._peers = dict.fromkeys(peers, peers) | self._peers

    def with_peers(self, ids: set[Any]) -> set[Any]:
        groups = {id(group): group for id_ in ids if (group := self._peers.get(id_))}  # Most share one.
        return ids.union(*groups.values())

    def widen(self, wanted: Filter, held: set[int]) -> Filter:
        if "subledger" not in wanted:
            return {name: self.with_peers(value) if type(value) is set else value for name, value in wanted.items()}
        for column, value in wanted.items():
            if ids := {id_ for id_ in _as_set(value) if type(id_) is UUID}:
                ids = self.with_peers(ids)
                return {"subledger": held.intersection(map(subledger_of, ids)) | {wanted["subledger"]}, column: ids}
        return wanted | {"subledger": set(held)}  # It names no ID, so it is put to every locked subledger.

    def knows(self, source: Table[Any], wanted: Filter) -> bool:
        if type(id_ := wanted.get("id")) is UUID and id_ in self._rows[source, wanted.get("subledger")]:
            return True
        return any(_includes(earlier, wanted) for earlier in self._read[source])

    def learn(self, source: Table[Any], wanted: Filter, rows: list[Row]) -> None:
        self._read[source].append(wanted)
        for row in rows:
            self._rows[source, row.get("subledger")].setdefault(row[source.key], row)  # A saved row is the newer one.
        for column in source.id_columns:
            self.introduce(row[column] for row in rows)

    def rows(self, source: Table[Any], wanted: Filter) -> list[Row]:
        return [row for row in self._rows[source, wanted.get("subledger")].values() if matches(row, wanted)]

    def keep(self, target: Table[Any], row: Row) -> bool:
        """Says whether the row has changed."""
        known = self._rows[target, row["subledger"]]
        before, known[row["id"]] = known.get(row["id"]), row
        return row != before

    def awaits_an_id(self, source: Table[Any], subledger: int | None) -> bool:
        """Only the database can give a new row its serial ID."""
        return None in self._rows[source, subledger]


def _as_set(value: object) -> set[Any]:
    return value if type(value) is set else {value}


def _includes(wide: Filter, narrow: Filter) -> bool:
    return all(column in narrow and _as_set(narrow[column]) <= _as_set(value) for column, value in wide.items())
