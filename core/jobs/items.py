"""Handles a list of items so that one failure does not stop the rest."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar
from uuid import UUID

from core import clock
from core.db.group_commit import GroupStep, commit_together
from core.db.merging import is_outage
from core.db.transaction import Transaction
from core.jobs.queue import BATCH_SIZE, enqueue_together
from core.logs import without_data
from core.models import FailedJobItem, Subledger

logger = logging.getLogger(__name__)
T = TypeVar("T")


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


def each_together(record_ids: Sequence[UUID], handle: Callable[[Transaction, UUID], object]) -> int:
    """As `each`, for a handler that is given a transaction which holds its record's subledger. Many share a commit."""
    for start in range(0, len(record_ids), BATCH_SIZE):
        ids = record_ids[start : start + BATCH_SIZE]
        with enqueue_together():
            outcomes = commit_together(
                [GroupStep(partial(_with_id, handle, id_), [Subledger.of(id_)], [id_]) for id_ in ids]
            )
        for id_, outcome in zip(ids, outcomes, strict=True):
            if isinstance(outcome, Exception):
                _set_aside(handle, id_, outcome)
    return len(record_ids)


def _with_id(handle: Callable[[Transaction, UUID], object], record_id: UUID, tx: Transaction) -> None:
    handle(tx, record_id)


def _set_aside(handle: Callable[..., object], item: object, error: Exception) -> None:
    if is_outage(error):
        raise error
    logger.error("Could not handle %s", item, exc_info=error)
    FailedJobItem.objects.update_or_create(
        work=f"{handle.__module__}.{handle.__name__}",
        item=str(item)[:200],
        defaults={"error": f"{type(error).__name__}: {without_data(error)}", "failed_at": clock.now()},
    )
