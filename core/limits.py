"""Rate limits, shared through Redis and counted on its own clock. Without Redis, everything is allowed."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from threading import Semaphore

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from core.refusals import Refusal, Refused

logger = logging.getLogger(__name__)
_drawn: defaultdict[str, Semaphore] = defaultdict(lambda: Semaphore(0))  # This process's unused tokens.

# A token bucket, kept as the time at which it is full again. Times are in microseconds.
_TAKE = """
local time = redis.call('TIME')
local now, interval, burst = time[1] * 1e6 + time[2], tonumber(ARGV[1]), tonumber(ARGV[2])
local patience, waits = tonumber(ARGV[3]), {}
for i, key in ipairs(KEYS) do
    local full_at = math.max(tonumber(redis.call('GET', key) or 0), now) + interval
    waits[i] = math.max(full_at - now - burst * interval, 0)
    if waits[i] <= patience then
        redis.call('SET', key, string.format('%d', full_at), 'PX', math.ceil((full_at - now) / 1000))
    end
end
return waits
"""


@cache
def _script(url: str) -> Script:
    # A connection for every thread, since a full pool would pass for an outage and lift the limits.
    server = redis.Redis.from_url(
        url, socket_timeout=0.2, socket_connect_timeout=0.2, retry=Retry(NoBackoff(), 0), max_connections=2048
    )
    return server.register_script(_TAKE)


def take(buckets: Sequence[str], *, per_second: float, burst: int, patience_seconds: int = 0) -> list[float]:
    """Returns the seconds until each bucket has a token, and takes those that come within our patience."""
    keys = [f"{settings.REDIS_KEY_PREFIX}limit:{bucket}" for bucket in buckets]
    try:
        waits = _script(settings.REDIS_URL)(keys, [math.ceil(1e6 / per_second), burst, patience_seconds * 10**6])
    except redis.RedisError:
        logger.warning("Redis is out of reach, so rate limits are off")
        return [0.0] * len(keys)
    return [wait / 1e6 for wait in waits]


def admit(bucket: str, per_second: int) -> None:
    """Refuses a call that is over the rate. Tokens are drawn 10 ms' worth at a time, so few calls ask Redis."""
    if not _drawn[bucket].acquire(blocking=False):
        count = math.ceil(per_second / 100)
        [wait] = take([bucket], per_second=per_second / count, burst=per_second // count)
        if wait:
            raise too_fast(wait)
        if count > 1:
            _drawn[bucket].release(count - 1)


def too_fast(wait_seconds: float) -> Refused:
    return Refused(Refusal.RATE_LIMITED, retry_seconds=math.ceil(wait_seconds))
