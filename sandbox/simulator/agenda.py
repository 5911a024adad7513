import heapq
from datetime import datetime
from itertools import count
from typing import Generic, TypeVar

from sandbox.simulator.journal import Journal
from sandbox.simulator.records import Timer, Webhook

T = TypeVar("T", Timer, Webhook)


class Agenda(Generic[T]):
    """A table's records in the order in which they fall due. Deleting a record takes it off."""

    def __init__(self, journal: Journal, kind: type[T]) -> None:
        self._journal = journal
        self._records: dict[str, T] = journal.table(kind)
        self._order = count()
        self._heap = sorted((record.due_at, next(self._order), record.id) for record in self._records.values())

    def add(self, record: T) -> None:
        self._journal.save(record)
        heapq.heappush(self._heap, (record.due_at, next(self._order), record.id))

    def next_due_at(self) -> datetime | None:
        while self._heap:
            due_at, _, record_id = self._heap[0]
            if (record := self._records.get(record_id)) and record.due_at == due_at:
                return due_at
            heapq.heappop(self._heap)
        return None

    def take_due(self, now: datetime) -> T | None:
        """The record stays in the journal until the taker deletes it, or adds it again."""
        due_at = self.next_due_at()
        return self._records[heapq.heappop(self._heap)[2]] if due_at and due_at <= now else None
