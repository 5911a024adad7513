"""Events are numbered after they commit, so a reader who follows the numbers never misses a late one."""

from datetime import datetime, timedelta
from typing import Any, ClassVar

import msgspec
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, QuerySet

from core import clock
from core.db.transaction import Transaction
from core.models import Delivery, Endpoint, Event, EventFeed

EVENTS_KEPT = timedelta(days=30)
UNDELIVERED_EVENTS_KEPT = timedelta(days=60)
RELAY_BATCH = 5000


class EventView(msgspec.Struct):
    id: str
    type: str
    created_at: datetime
    data: dict[str, Any]
    cursor: str

    COLUMNS: ClassVar = ("pk", "type", "created_at", "data", "number")

    @classmethod
    def of(cls, event: Any) -> "EventView":
        """Takes an `Event`, or just its `COLUMNS`."""
        return cls(f"evt_{event.pk}", event.type, event.created_at, event.data, str(event.number))


def emit(tx: Transaction, subledger: int, event_type: str, data: object, *, merchant: str = "") -> None:
    tx.require(subledger)
    facts = msgspec.to_builtins(data)
    event = {"subledger": subledger, "type": event_type, "merchant": merchant, "created_at": clock.now(), "data": facts}
    tx.write("SELECT core_emit(%(rows)s)", event, changes=(Event,))


def unnumbered() -> QuerySet[Event]:
    return Event.objects.filter(number=None)


@transaction.atomic
def relay() -> int:
    """Numbers a batch of committed events, and queues each for the endpoints that want it."""
    feed, _ = EventFeed.objects.select_for_update().get_or_create(pk=1)
    ids = list(unnumbered().order_by("id").values_list("id", flat=True)[:RELAY_BATCH])
    if not ids:
        return 0
    with connection.cursor() as cursor:
        cursor.execute(
            """UPDATE core_event SET number = %s + batch.position
               FROM unnest(%s::bigint[]) WITH ORDINALITY AS batch (id, position) WHERE core_event.id = batch.id""",
            [feed.last_number, ids],
        )
    if endpoints := list(Endpoint.objects.all()):
        now = clock.now()
        Delivery.objects.bulk_create(
            Delivery(subledger=event.subledger, event=event, endpoint=endpoint, run_at=now)
            for event in Event.objects.filter(number__gt=feed.last_number).defer("data").order_by("number")
            for endpoint in endpoints
            if endpoint.wants(event)
        )
    feed.last_number += len(ids)
    feed.save()
    return len(ids)


def prune_events(limit: int) -> int:
    """Deletes old events. One that an active endpoint has yet to take is kept for longer, but not for good."""
    now, active = clock.now(), list(Endpoint.objects.filter(active=True))
    waiting = Delivery.objects.filter(
        subledger=OuterRef("subledger"), event=OuterRef("pk"), endpoint__in=active, run_at__isnull=False
    )
    old = Event.objects.filter(number__isnull=False).order_by("number").values_list("pk", flat=True)
    ids = list(old.filter(~Exists(waiting), created_at__lt=now - EVENTS_KEPT)[:limit])
    ids = ids or list(old.filter(created_at__lt=now - UNDELIVERED_EVENTS_KEPT)[:limit])
    Event.objects.filter(pk__in=ids).only("pk").delete()
    return len(ids)
