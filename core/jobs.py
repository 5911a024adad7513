"""Background work. PostgreSQL knows what is due; a Celery message only says "look now"."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from celery import Task, shared_task
from django.db import connection, transaction
from django.db.models import F, Min, Model, QuerySet
from kombu.exceptions import OperationalError as BrokerError

from core import clock
from core.locks import Work, home_of, together
from core.logs import without_data
from core.merging import is_outage, together_or_alone
from core.models import JobRun, SetAside, Subledger

logger = logging.getLogger(__name__)
T = TypeVar("T")

BATCH_SIZE = 100
_gathered: ContextVar[deque[tuple[Task, str]] | None] = ContextVar("gathered", default=None)


@dataclass(frozen=True)
class Job:
    name: str
    every: timedelta
    work: Callable[[], int]
    next_due: Callable[[], datetime | None] | None

    def __call__(self) -> int:
        run, _ = JobRun.objects.update_or_create(name=self.name, defaults={"started_at": clock.now()})
        try:
            run.rows, run.succeeded_at, run.error = self.work(), clock.now(), ""
        except Exception as error:
            run.error = without_data(error) or type(error).__name__
            raise
        finally:
            run.save()
        return run.rows


JOBS: dict[str, Job] = {}


def job(
    *, every: timedelta, next_due: Callable[[], datetime | None] | None = None
) -> Callable[[Callable[[], int]], Job]:
    """Declares a beat job, which returns how many rows it handled. `next_due` is when it next has work."""

    def register(work: Callable[[], int]) -> Job:
        JOBS[work.__name__] = Job(work.__name__, every, work, next_due)
        return JOBS[work.__name__]

    return register


@shared_task(name="run_job")
def run_job(name: str) -> None:
    JOBS[name]()


def wake(task: Task, ids: Sequence[object]) -> None:
    """Hands the IDs to a task, once the transaction has committed."""
    # Another thread may commit, so the caller's gathering and request ID go with the call.
    transaction.on_commit(partial(copy_context().run, _hand_over, task, [str(id_) for id_ in ids]))


def _hand_over(task: Task, ids: list[str]) -> None:
    if (gathered := _gathered.get()) is not None:
        gathered.extend((task, id_) for id_ in ids)
        return
    try:
        for start in range(0, len(ids), BATCH_SIZE):
            task.delay(ids[start : start + BATCH_SIZE])
    except BrokerError:
        logger.warning("Redis is out of reach, so %s is left to its sweeper", task.name)


def _batches(gathered: deque[tuple[Task, str]]) -> Iterator[tuple[Task, list[str]]]:
    while gathered:
        task, ids = gathered[0][0], []
        while gathered and gathered[0][0] is task:
            ids.append(gathered.popleft()[1])
        yield task, ids


@contextmanager
def wake_together() -> Iterator[None]:
    """Sends what the block's many transactions wake as batches, when it ends."""
    gathered: deque[tuple[Task, str]] = deque()
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
        for task, ids in _batches(gathered):
            _hand_over(task, ids)


@contextmanager
def run_here() -> Iterator[None]:
    """Runs what the block wakes, and what that wakes in turn, in this process, for a caller who waits."""
    gathered: deque[tuple[Task, str]] = deque()
    token = _gathered.set(gathered)
    try:
        yield
        for task, ids in _batches(gathered):
            task.run(ids)
    finally:
        _gathered.reset(token)


def caller_is_waiting() -> bool:
    return _gathered.get() is not None


def each(items: Iterable[T], handle: Callable[[T], object]) -> int:
    """A failing item is set aside and stays due, and the others go on. Returns how many were tried."""
    count = 0
    for item in items:
        count += 1
        try:
            handle(item)
        except Exception as error:
            _set_aside(handle, item, error)
    return count


def each_together(record_ids: Sequence[UUID], handle: Callable[[UUID], object], *also_lock: Subledger) -> int:
    """As `each`, for a handler that locks its record. All share one transaction, unless one of them fails."""
    works = [Work(partial(handle, id_), [home_of(id_), *also_lock], [id_]) for id_ in record_ids]
    with wake_together():
        for id_, outcome in zip(record_ids, together_or_alone(together, works), strict=True):
            if isinstance(outcome, Exception):
                _set_aside(handle, id_, outcome)
    return len(record_ids)


def _set_aside(handle: Callable[..., object], item: object, error: Exception) -> None:
    if is_outage(error):
        raise error
    logger.error("Could not handle %s", item, exc_info=error)
    SetAside.objects.update_or_create(
        work=f"{handle.__module__}.{handle.__name__}",
        item=str(item)[:200],
        defaults={"error": f"{type(error).__name__}: {without_data(error)}", "failed_at": clock.now()},
    )


def earliest(model: type[Model], field: str) -> Callable[[], datetime | None]:
    return lambda: model._default_manager.aggregate(at=Min(field))["at"]


def claim_due(
    rows: QuerySet[Any], field: str, *, lease: timedelta, limit: int, order: Any = None, **changes: str
) -> list[Any]:
    """Takes the due rows, by default oldest first, and makes them due again after the lease in case we die."""
    if not limit:
        return []  # Django makes no SQL for an empty slice.
    now = clock.now()
    due = rows.filter(**{f"{field}__lte": now}).annotate(place=order or F(field)).order_by("place")
    select, parameters = due.values_list("pk", "place")[:limit].query.sql_with_params()
    assignments = ", ".join(f"{column} = %s" for column in [field, *changes])
    with connection.cursor() as cursor:
        # The second test of the time makes the later of two schedulers pass over what the first took.
        cursor.execute(
            f"""WITH due (id, place) AS MATERIALIZED ({select})
                UPDATE {rows.model._meta.db_table} AS claimed SET {assignments} FROM due
                WHERE claimed.id = due.id AND claimed.{field} <= %s RETURNING due.place, due.id""",
            [*parameters, now + lease, *changes.values(), now],
        )
        return [row_id for _, row_id in sorted(cursor.fetchall())]


def due_batches(rows: QuerySet[Any], field: str) -> Iterator[list[Any]]:
    """The IDs of every due row. One that its handler leaves as it is falls due again in five minutes."""
    while ids := claim_due(rows, field, lease=timedelta(minutes=5), limit=BATCH_SIZE):
        yield ids


def handle_due(rows: QuerySet[Any], field: str, handle: Callable[[Any], object]) -> int:
    return sum(each(ids, handle) for ids in due_batches(rows, field))
