"""Tables in memory, rebuilt at each start from a file with one line for each commit."""

from collections import defaultdict
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sandbox.simulator.records import AnyRecord, Deletion, Record

R = TypeVar("R", bound=Record)


class Journal:
    def __init__(self, path: Path) -> None:
        self._tables: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._uncommitted: dict[tuple[str, str], Record] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b")
        self._file.seek(0)
        decoder, whole_bytes = msgspec.json.Decoder(list[AnyRecord]), 0
        for line in self._file:
            if line.endswith(b"\n"):
                whole_bytes += len(line)
                for record in decoder.decode(line):
                    self._apply(record)
        self._file.truncate(whole_bytes)  # A line cut short by a kill was never answered for.

    def table(self, kind: type[R]) -> dict[str, R]:
        """By ID, oldest first."""
        return self._tables[kind.__name__]

    def save(self, record: Record) -> None:
        """The record is written as it stands at the commit."""
        self._apply(record)
        self._uncommitted[type(record).__name__, record.id] = record

    def delete(self, kind: type[Record], record_id: str) -> None:
        if self.table(kind).pop(record_id, None):
            self._uncommitted[kind.__name__, record_id] = Deletion(id=record_id, table=kind.__name__)

    def commit(self) -> None:
        """Outlives the process, though not the machine: nothing waits for the disk."""
        if self._uncommitted:
            self._file.write(msgspec.json.encode(list(self._uncommitted.values())) + b"\n")
            self._file.flush()
            self._uncommitted.clear()

    def erase(self) -> None:
        self._file.truncate(0)
        for table in self._tables.values():
            table.clear()

    def close(self) -> None:
        self._file.close()

    def _apply(self, record: Record) -> None:
        if isinstance(record, Deletion):
            self._tables[record.table].pop(record.id, None)
        else:
            self.table(type(record))[record.id] = record
