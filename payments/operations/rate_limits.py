"""Keeps calls under each provider's rate cap. One that would wait too long is left to the sweeper."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import F

from core import limits
from core.db.merging import MergedCalls
from core.db.tables import as_array
from core.ids import subledger_of
from payments.models import Operation

BACKGROUND_SHARE = 0.8  # The rest of the cap is always free for a caller who waits.
PATIENCE_SECONDS = 5  # Longer than the sweeper's interval, so that a backlog leaves none of the cap unused.
_STARTED = """SELECT id, provider FROM payments_operation
    WHERE subledger = ANY (%s) AND id = ANY (%s) AND run_at IS NOT NULL"""


def within_background_share(operation_ids: Sequence[UUID]) -> Iterator[UUID]:
    for provider, ids in _started(operation_ids).items():
        started_at, waits = time.monotonic(), _take_tokens(provider, ids, BACKGROUND_SHARE)
        for operation_id, wait in zip(ids, waits, strict=True):
            if wait <= PATIENCE_SECONDS:
                time.sleep(max(started_at + wait - time.monotonic(), 0))
                yield operation_id


def wait_for_rate_cap(operation_id: UUID) -> bool:
    """Says whether the call may be made."""
    if (wait := _seconds_to_wait(operation_id)) <= PATIENCE_SECONDS:
        time.sleep(wait)
    return wait <= PATIENCE_SECONDS


def wait_for_turn(provider: str) -> bool:
    """The same, for a call that is no operation."""
    if (wait := _take(provider, 1, share=1)[0]) <= PATIENCE_SECONDS:
        time.sleep(wait)
    return wait <= PATIENCE_SECONDS


@MergedCalls
def _seconds_to_wait(operation_ids: Sequence[UUID]) -> list[float]:
    waits: dict[UUID, float] = {}
    for provider, ids in _started(operation_ids).items():
        waits.update(zip(ids, _take_tokens(provider, ids, 1), strict=True))
    return [waits.get(operation_id, math.inf) for operation_id in operation_ids]


def _started(operation_ids: Sequence[UUID]) -> dict[str, list[UUID]]:
    with connection.cursor() as cursor:  # Every call passes here, and the ORM would take longer than the query.
        cursor.execute(_STARTED, [as_array(list(map(subledger_of, operation_ids))), as_array(list(operation_ids))])
        providers = dict(cursor.fetchall())
    connection.close()
    by_provider = defaultdict(list)
    for operation_id in operation_ids:  # The sweeper gives them oldest first.
        if operation_id in providers:
            by_provider[providers[operation_id]].append(operation_id)
    return by_provider


def _take(provider: str, count: int, share: float) -> list[float]:
    """Each share of the cap has a bucket of its own. Returns the seconds until each call's turn."""
    cap, buckets = settings.PROVIDER_CALLS_PER_SECOND[provider], [f"provider:{provider}:{share}"] * count
    return limits.take(buckets, per_second=cap * share, burst=cap // 10 + 1, patience_seconds=PATIENCE_SECONDS)


def _take_tokens(provider: str, operation_ids: list[UUID], share: float) -> list[float]:
    waits = _take(provider, len(operation_ids), share)
    if too_far_off := [id_ for id_, wait in zip(operation_ids, waits, strict=True) if wait > PATIENCE_SECONDS]:
        _leave_to_sweeper(too_far_off)
    return waits


def _leave_to_sweeper(operation_ids: list[UUID]) -> None:
    """Its next round takes them, oldest first."""
    Operation.with_ids(operation_ids).filter(run_at__isnull=False, lease_until=None).update(run_at=F("created_at"))
    connection.close()
