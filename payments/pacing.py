"""Keeps calls under each provider's rate cap. One that would wait too long is left to the sweeper."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from uuid import UUID

from django.conf import settings
from django.db import connection

from core import limits
from core.merging import Merged
from payments.models import Operation

BACKGROUND_SHARE = 0.8  # The rest of the cap is always free for a caller who waits.
BACKGROUND_PATIENCE_SECONDS = 60
PATIENCE_SECONDS = 5


def within_background_share(operation_ids: Sequence[UUID]) -> Iterator[UUID]:
    for provider, ids in _started(operation_ids).items():
        for start in range(0, len(ids), _burst(provider)):
            some = ids[start : start + _burst(provider)]
            *_, wait = _take_tokens(provider, len(some), BACKGROUND_SHARE, BACKGROUND_PATIENCE_SECONDS)
            if wait <= BACKGROUND_PATIENCE_SECONDS:
                time.sleep(wait)
                yield from some


def wait_for_rate_cap(operation_id: UUID) -> bool:
    """Says whether the call may be made."""
    if (wait := _seconds_to_wait(operation_id)) <= PATIENCE_SECONDS:
        time.sleep(wait)
    return wait <= PATIENCE_SECONDS


@Merged
def _seconds_to_wait(operation_ids: Sequence[UUID]) -> list[float]:
    waits: dict[UUID, float] = {}
    for provider, ids in _started(operation_ids).items():
        waits.update(zip(ids, _take_tokens(provider, len(ids), 1, PATIENCE_SECONDS), strict=True))
    return [waits.get(operation_id, math.inf) for operation_id in operation_ids]


def _started(operation_ids: Sequence[UUID]) -> dict[str, list[UUID]]:
    by_provider = defaultdict(list)
    for operation in Operation.find_all(operation_ids):
        if operation.run_at:
            by_provider[operation.provider].append(operation.id)
    connection.close()
    return by_provider


def _burst(provider: str) -> int:
    return settings.PROVIDER_CALLS_PER_SECOND[provider] // 10 + 1


def _take_tokens(provider: str, count: int, share: float, patience_seconds: int) -> list[float]:
    """Each share of the cap has a bucket of its own."""
    rate, buckets = settings.PROVIDER_CALLS_PER_SECOND[provider] * share, [f"provider:{provider}:{share}"] * count
    return limits.take(buckets, per_second=rate, burst=_burst(provider), patience_seconds=patience_seconds)
