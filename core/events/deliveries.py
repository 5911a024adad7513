"""Which events each endpoint is due, and the record of each try. `sender.py` makes the calls."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, Q, QuerySet

from core import clock
from core.db.tables import table_of
from core.models import Delivery, Endpoint, new_signing_secret

# After the last gap the delivery goes on daily, until its event is pruned.
GAPS = [timedelta(seconds=seconds) for seconds in (5, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
LEASE = timedelta(minutes=1)
ATTEMPTS_LOGGED = 50
SECRETS_OVERLAP = timedelta(hours=24)

Answers = list[tuple[Delivery, str | None]]  # None where the endpoint no longer takes the event.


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


def claim_endpoints() -> list[int]:
    """Leases the idle endpoints that have something due, so that each has one sender at a time.

    Those that keep up come first, since their oldest due event is the most recent.
    """
    due = {endpoint.pk: at for endpoint in _idle() if (at := _due(endpoint).aggregate(at=Min("run_at"))["at"])}
    if not due:
        return []
    with transaction.atomic():
        claimed = _idle().filter(pk__in=due).select_for_update(no_key=True).order_by("pk")
        ids = list(claimed.values_list("pk", flat=True))
        Endpoint.objects.filter(pk__in=ids).update(busy_until=clock.now() + LEASE)
    return sorted(ids, key=due.__getitem__, reverse=True)


def next_batch(endpoint_id: str, size: int) -> tuple[Endpoint, list[Delivery]] | None:
    """Reads the endpoint afresh, since staff may have changed it, and keeps its lease from running out."""
    endpoint = Endpoint.objects.filter(pk=endpoint_id, active=True).first()
    if not (endpoint and (batch := list(_due(endpoint).select_related("event").order_by("run_at")[:size]))):
        return None
    if not endpoint.busy_until or endpoint.busy_until < clock.now() + LEASE / 2:
        Endpoint.objects.filter(pk=endpoint_id).update(busy_until=clock.now() + LEASE)
    return endpoint, batch


def record(answers: Answers) -> None:
    now = clock.now()
    for delivery, answer in answers:
        if answer is None:
            delivery.run_at = None
        elif answer.startswith("HTTP 2"):
            delivery.delivered_at, delivery.run_at = now, None
        else:
            delivery.run_at = now + GAPS[min(len(delivery.attempts), len(GAPS) - 1)]
        if answer:
            delivery.attempts = [*delivery.attempts, {"at": now.isoformat(), "answer": answer}][-ATTEMPTS_LOGGED:]
    table_of(Delivery).update_all([delivery for delivery, _ in answers])


def release(endpoint_id: str) -> None:
    Endpoint.objects.filter(pk=endpoint_id).update(busy_until=None)


def replay(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.update(run_at=clock.now())


def retry_waiting(endpoint: Endpoint) -> None:
    replay(Delivery.objects.filter(endpoint=endpoint, run_at__gt=clock.now()))


def rotate_secret(endpoint: Endpoint) -> None:
    endpoint.old_secret, endpoint.old_secret_until = endpoint.secret, clock.now() + SECRETS_OVERLAP
    endpoint.secret = new_signing_secret()
    endpoint.save(update_fields=["secret", "old_secret", "old_secret_until"])


def signing_secrets(endpoint: Endpoint) -> list[str]:
    overlaps = endpoint.old_secret_until and clock.now() < endpoint.old_secret_until
    return [endpoint.secret, endpoint.old_secret] if overlaps else [endpoint.secret]
