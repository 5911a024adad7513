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
from payments.models import Operation

BACKGROUND_SHARE = 0.8  # The rest of the cap is always free for a caller who waits.
PATIENCE_SECONDS = 5  # Longer than the sweeper's interval, so that a backlog leaves none of the cap unused.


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


@MergedCalls
def _seconds_to_wait(operation_ids: Sequence[UUID]) -> list[float]:
    waits: dict[UUID, float] = {}
    for provider, ids in _started(operation_ids).items():
        waits.update(zip(ids, _take_tokens(provider, ids, 1), strict=True))
    return [waits.get(operation_id, math.inf) for operation_id in operation_ids]


def _started(operation_ids: Sequence[UUID]) -> dict[str, list[UUID]]:
    by_provider = defaultdict(list)
    for operation_id, provider in (
        Operation.with_ids(operation_ids).filter(run_at__isnull=False).values_list("id", "provider")
    ):
        by_provider[provider].append(operation_id)
    connection.close()
    for ids in by_provider.values():
        ids.sort(key=operation_ids.index)  # The sweeper gives them oldest first.
    return by_provider


def _take_tokens(provider: str, operation_ids: list[UUID], share: float) -> list[float]:
    """Each share of the cap has a bucket of its own. Returns the seconds until each call's turn."""
    cap, buckets = settings.PROVIDER_CALLS_PER_SECOND[provider], [f"provider:{provider}:{share}"] * len(operation_ids)
    waits = limits.take(buckets, per_second=cap * share, burst=cap // 10 + 1, patience_seconds=PATIENCE_SECONDS)
    if too_far_off := [id_ for id_, wait in zip(operation_ids, waits, strict=True) if wait > PATIENCE_SECONDS]:
        _leave_to_sweeper(too_far_off)
    return waits


def _leave_to_sweeper(operation_ids: list[UUID]) -> None:
    """Its next round takes them, oldest first."""
    Operation.with_ids(operation_ids).filter(run_at__isnull=False, lease_until=None).update(run_at=F("created_at"))
    connection.close()
