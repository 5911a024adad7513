"""Hands IDs to Celery tasks after the commit, in batches."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial

from celery import Task
from django.db import transaction
from kombu.exceptions import OperationalError as BrokerError

logger = logging.getLogger(__name__)

BATCH_SIZE = 100
_gathered: ContextVar[deque[tuple[Task, str]] | None] = ContextVar("gathered", default=None)


def enqueue_on_commit(task: Task, ids: Sequence[object]) -> None:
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
def enqueue_together() -> Iterator[None]:
    """Sends what the block's many transactions enqueue as batches, when it ends."""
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
    """Runs what the block enqueues, and what that enqueues in turn, in this process, for a caller who waits."""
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
