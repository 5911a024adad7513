"""The rows that a batch has read or saved, which stay true for as long as it holds their locks and runs no other SQL.

The steps of a batch mostly do the same thing to different records. So when one step asks for the rows of an ID, the
same query prefetches those of its peers: the IDs that the batch began with, or those in one column of a result.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from core.db.tables import Filter, RowValues, Table, matches
from core.ids import subledger_of


class RowCache:
    def __init__(self) -> None:
        self.is_prefetching = True
        self._peers: dict[object, set[Any]] = {}
        self.clear()

    def clear(self) -> None:
        self.totals: dict[object, Any] = {}  # As stored, such as a balance.
        self.incomplete: set[object] = set()  # Tables with unsent rows that only the database can complete.
        self._rows: dict[tuple[Table[Any], int | None], dict[object, RowValues]] = defaultdict(
            dict
        )  # By subledger and ID.
        self._queries: dict[Table[Any], list[Filter]] = defaultdict(list)

    def add_peers(self, ids: Iterable[object]) -> None:
        peers = set(filter(None, ids))
        self._peers = dict.fromkeys(peers, peers) | self._peers

    def with_peers(self, ids: set[Any]) -> set[Any]:
        groups = {id(group): group for id_ in ids if (group := self._peers.get(id_))}  # Most share one.
        return ids.union(*groups.values()) if self.is_prefetching else ids

    def with_prefetch(self, wanted: Filter, held: set[int]) -> Filter:
        """A wider filter, which also finds what the batch's other steps are likely to ask for."""
        if not self.is_prefetching:
            return wanted
        if "subledger" not in wanted:
            return {name: self.with_peers(value) if type(value) is set else value for name, value in wanted.items()}
        own = {wanted["subledger"]}
        for column, value in wanted.items():
            if ids := {id_ for id_ in _as_set(value) if type(id_) is UUID}:
                ids = self.with_peers(ids)
                return {"subledger": held.intersection(map(subledger_of, ids)) | own, column: ids}
        # With no ID to narrow it, prefetch this filter for every subledger in the batch.
        return wanted | {"subledger": held | own}

    def knows(self, table: Table[Any], wanted: Filter) -> bool:
        if type(id_ := wanted.get("id")) is UUID and id_ in self._rows[table, wanted.get("subledger")]:
            return True
        return any(_includes(earlier, wanted) for earlier in self._queries[table])

    def add_query(self, table: Table[Any], wanted: Filter, rows: list[RowValues]) -> None:
        self._queries[table].append(wanted)
        for row in rows:
            self._rows[table, row.get("subledger")].setdefault(row[table.key], row)  # A saved row is the newer one.
        for column in table.id_columns:
            self.add_peers(row[column] for row in rows)

    def rows(self, table: Table[Any], wanted: Filter) -> list[RowValues]:
        return [row for row in self._rows[table, wanted.get("subledger")].values() if matches(row, wanted)]

    def put(self, table: Table[Any], row: RowValues) -> None:
        self._rows[table, row["subledger"]][row["id"]] = row


def _as_set(value: object) -> set[Any]:
    return value if type(value) is set else {value}


def _includes(wide: Filter, narrow: Filter) -> bool:
    return all(column in narrow and _as_set(narrow[column]) <= _as_set(value) for column, value in wide.items())
