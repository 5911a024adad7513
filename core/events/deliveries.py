"""Sends events to endpoints as Standard Webhooks, at least once."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec
from celery import shared_task
from django.db import connection
from django.db.models import Min, Q, QuerySet
from standardwebhooks import Webhook

from core import clock
from core.events.outbox import EventView
from core.jobs import wake
from core.models import Delivery, Endpoint, new_signing_secret
from core.unit import unit_of_work

# After the last gap the delivery goes on daily, for an event that is never given up is never lost.
GAPS = [timedelta(seconds=seconds) for seconds in (5, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
TIMEOUT_SECONDS = 10
SENT_TOGETHER = 16
BATCH_SIZE = 500
LEASE = timedelta(minutes=1)
ATTEMPTS_LOGGED = 50
SECRETS_OVERLAP = timedelta(hours=24)


def _idle() -> QuerySet[Endpoint]:
    return Endpoint.objects.filter(Q(busy_until=None) | Q(busy_until__lte=clock.now()), active=True)


def _due(endpoint: Endpoint) -> QuerySet[Delivery]:
    return Delivery.objects.filter(endpoint=endpoint, run_at__lte=clock.now())


def next_due() -> datetime | None:
    times = [
        max(due, endpoint.busy_until or due)
        for endpoint in Endpoint.objects.filter(active=True)
        if (due := Delivery.objects.filter(endpoint=endpoint).aggregate(at=Min("run_at"))["at"])
    ]
    return min(times, default=None)


def wake_endpoints() -> None:
    """Each endpoint has one task at a time to itself, so a dead one holds up no other."""
    for endpoint in _idle():
        if _due(endpoint).exists() and _idle().filter(pk=endpoint.pk).update(busy_until=clock.now() + LEASE):
            wake(deliver, [endpoint.pk])


@shared_task(name="deliver_events")
def deliver(endpoint_ids: list[str]) -> None:
    for endpoint in Endpoint.objects.filter(pk__in=endpoint_ids):
        busy = Endpoint.objects.filter(pk=endpoint.pk)
        while busy.filter(active=True).update(busy_until=clock.now() + LEASE):
            if not _deliver_some(endpoint):
                break
        busy.update(busy_until=None)


def _deliver_some(endpoint: Endpoint) -> bool:
    """Returns whether any got through, so that a dead endpoint gives its worker back."""
    batch = list(_due(endpoint).select_related("event").order_by("run_at")[:BATCH_SIZE])
    connection.close()
    answers = asyncio.run(_post_all(endpoint, batch))
    now = clock.now()
    with unit_of_work():
        for delivery, answer in answers:
            if answer.startswith("HTTP 2"):
                delivery.delivered_at, delivery.run_at = now, None
            else:
                delivery.run_at = now + GAPS[min(len(delivery.attempts), len(GAPS) - 1)]
            delivery.attempts = [*delivery.attempts, {"at": now.isoformat(), "answer": answer}][-ATTEMPTS_LOGGED:]
            delivery.store()
    return any(delivery.run_at is None for delivery in batch)


async def _post_all(endpoint: Endpoint, batch: list[Delivery]) -> list[tuple[Delivery, str]]:
    """Leaves the rest of the batch due if the endpoint is too slow to take it within the lease."""
    answers, waiting, give_up_at = [], iter(batch), time.monotonic() + LEASE.total_seconds() / 2
    signers = [Webhook(secret) for secret in _secrets(endpoint)]

    async def post_in_turn() -> None:
        while time.monotonic() < give_up_at and (delivery := next(waiting, None)):
            answers.append((delivery, await _post(session, endpoint.url, signers, EventView.of(delivery.event))))

    timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as session:
        await asyncio.gather(*(post_in_turn() for _ in range(SENT_TOGETHER)))
    return answers


def rotate_secret(endpoint: Endpoint) -> None:
    endpoint.old_secret, endpoint.old_secret_until = endpoint.secret, clock.now() + SECRETS_OVERLAP
    endpoint.secret = new_signing_secret()
    endpoint.save(update_fields=["secret", "old_secret", "old_secret_until"])


def _secrets(endpoint: Endpoint) -> list[str]:
    overlaps = endpoint.old_secret_until and clock.now() < endpoint.old_secret_until
    return [endpoint.secret, endpoint.old_secret] if overlaps else [endpoint.secret]


async def _post(session: aiohttp.ClientSession, url: str, signers: list[Webhook], event: EventView) -> str:
    body = msgspec.json.encode(event)
    sent_at = datetime.now(UTC)  # The receiver checks a signature's age by its own wall clock.
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": " ".join(signer.sign(event.id, sent_at, body.decode()) for signer in signers),
    }
    try:
        async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            return f"HTTP {response.status}"  # The reply's body stays unread, however long it is.
    except (aiohttp.ClientError, TimeoutError) as error:
        return type(error).__name__


def replay(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.update(run_at=clock.now())
