"""The one lock rule: a transaction locks the subledgers that it will write, in ascending order.

Merchants' subledgers sort last, so code that holds any other lock may still take one merchant's.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from itertools import zip_longest
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.db import connection, transaction

from core.ids import subledger_of
from core.merging import Merged
from core.models import Subledger
from core.records import Record
from core.tables import as_array
from core.unit import current, unit_of_work

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class OutOfOrder(Exception):
    """Taking this lock now could deadlock."""


def lock(*subledgers: Subledger) -> None:
    """Opens each subledger on its first use."""
    unit = current()
    names = {subledger.id: subledger.name or None for subledger in sorted(subledgers, key=attrgetter("name"))}
    if not (wanted := sorted(names.keys() - unit.held)):
        return
    if unit.held and wanted[0] < max(unit.held):
        raise OutOfOrder(wanted[0])
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT core_lock(id, name) FROM unnest(%s::bigint[], %s::text[]) AS wanted (id, name)",
            [as_array(wanted), [names[subledger] for subledger in wanted]],
        )
    unit.held.update(wanted)


def home_of(record_id: UUID) -> Subledger:
    """A stored record's subledger is open already, so its number is enough to lock it."""
    return Subledger(subledger_of(record_id), "")


@contextmanager
def locked(model: type[R], record_id: object) -> Iterator[R]:
    """A unit of work that holds a record's subledger, and the record as it stands under that lock."""
    with unit_of_work():
        lock(home_of(record_id if isinstance(record_id, UUID) else UUID(str(record_id))))
        yield model.load(record_id)


class Work(NamedTuple):
    step: Callable[[], Any]
    subledgers: Sequence[Subledger]
    about: Sequence[object]  # The IDs that it reads by, its record's first, so that a batch can read together.


def together(works: Sequence[Work]) -> list[Any]:
    with unit_of_work() as unit:
        lock(*(subledger for work in works for subledger in work.subledgers))
        for ids in zip_longest(*(work.about for work in works)):
            unit.memory.introduce(ids)
        return [work.step() for work in works]


_merged = Merged(together)


def commit(step: Callable[[], T], *subledgers: Subledger, about: Sequence[object] = ()) -> T:
    """Runs a step under these locks, in a transaction that it shares with the steps of other threads.

    If one of them raises, all are rolled back, and the others run again without it.
    """
    return _merged(Work(partial(copy_context().run, step), subledgers, about))


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Makes several reads agree with each other. Inside a transaction, its lock does that already."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        # It locks no rows, so a long report may take its time between two reads.
        cursor.execute(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;"
            "SET LOCAL idle_in_transaction_session_timeout TO DEFAULT"
        )
        yield


def streamed(rows: Iterable[T]) -> Iterator[T]:
    """Reads rows as they are asked for, all from one snapshot. Give it a queryset's `iterator()`, or a generator."""
    with one_snapshot():
        yield from rows
