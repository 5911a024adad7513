"""Handles a list of items so that one failure does not stop the rest."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar
from uuid import UUID

from core import clock
from core.jobs.queue import wake_together
from core.locks import Work, home_of, together
from core.logs import without_data
from core.merging import is_outage, together_or_alone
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
    FailedJobItem.objects.update_or_create(
        work=f"{handle.__module__}.{handle.__name__}",
        item=str(item)[:200],
        defaults={"error": f"{type(error).__name__}: {without_data(error)}", "failed_at": clock.now()},
    )
