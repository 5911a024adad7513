"""Sends events to endpoints as Standard Webhooks, at least once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
import requests
from celery import shared_task
from django.db import connection
from django.db.models import Min, Q, QuerySet
from standardwebhooks import Webhook

from core import clock
from core.jobs import wake
from core.models import Delivery, Endpoint, new_signing_secret
from core.outbox import EventView

# After the last gap the delivery goes on daily, for an event that is never given up is never lost.
GAPS = [timedelta(seconds=seconds) for seconds in (5, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
TIMEOUT_SECONDS = 10
SENT_TOGETHER = 16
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
        with requests.Session() as session, ThreadPoolExecutor(SENT_TOGETHER) as pool:
            while busy.filter(active=True).update(busy_until=clock.now() + LEASE):
                if not _deliver_some(endpoint, session, pool):
                    break
        busy.update(busy_until=None)


def _deliver_some(endpoint: Endpoint, session: requests.Session, pool: ThreadPoolExecutor) -> bool:
    """Returns whether any got through, so that a dead endpoint gives its worker back."""
    batch = list(_due(endpoint).select_related("event").order_by("run_at")[: 4 * SENT_TOGETHER])
    connection.close()
    answers = list(pool.map(lambda delivery: _post(endpoint, session, EventView.of(delivery.event)), batch))
    now = clock.now()
    for delivery, answer in zip(batch, answers, strict=True):
        if answer.startswith("HTTP 2"):
            delivery.delivered_at, delivery.run_at = now, None
        else:
            delivery.run_at = now + GAPS[min(len(delivery.attempts), len(GAPS) - 1)]
        delivery.attempts = [*delivery.attempts, {"at": now.isoformat(), "answer": answer}][-ATTEMPTS_LOGGED:]
    Delivery.objects.bulk_update(batch, ["run_at", "delivered_at", "attempts"])
    return any(delivery.run_at is None for delivery in batch)


def rotate_secret(endpoint: Endpoint) -> None:
    endpoint.old_secret, endpoint.old_secret_until = endpoint.secret, clock.now() + SECRETS_OVERLAP
    endpoint.secret = new_signing_secret()
    endpoint.save(update_fields=["secret", "old_secret", "old_secret_until"])


def _secrets(endpoint: Endpoint) -> list[str]:
    overlaps = endpoint.old_secret_until and clock.now() < endpoint.old_secret_until
    return [endpoint.secret, endpoint.old_secret] if overlaps else [endpoint.secret]


def _post(endpoint: Endpoint, session: requests.Session, event: EventView) -> str:
    body = msgspec.json.encode(event)
    sent_at = datetime.now(UTC)  # The receiver checks a signature's age by its own wall clock.
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": " ".join(
            Webhook(key).sign(event.id, sent_at, body.decode()) for key in _secrets(endpoint)
        ),
    }
    try:
        # Streaming leaves the reply's body unread, however long it is.
        with session.post(
            endpoint.url, body, headers=headers, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True
        ) as response:
            return f"HTTP {response.status_code}"
    except requests.RequestException as error:
        return type(error).__name__


def replay(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.update(run_at=clock.now())
