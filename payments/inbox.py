"""Providers' webhooks: stored first, then applied, and tried again until they are."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet

from core import clock
from core.ids import derived_id, subledger_of
from core.jobs import each
from core.models import Subledger
from core.tables import table
from core.unit import unit_of_work, writing
from payments import notices
from payments.models import Operation, ProviderEvent
from payments.providers.base import UNNAMED, AnyNotice, Kind, OperationNotice
from payments.routing import adapter

logger = logging.getLogger(__name__)

RETRIED_FOR = timedelta(days=8)  # Longer than any operation is repeated.
_LOCK_EVENT = "SELECT * FROM payments_providerevent WHERE subledger = %s AND id = %s FOR UPDATE"


def receive(provider: str, body: bytes, headers: Mapping[str, str]) -> None:
    subledger = Subledger.named("provider", provider).id
    events = [
        ProviderEvent(
            id=derived_id(subledger, notice.id),
            subledger=subledger,
            provider=provider,
            notice=msgspec.json.decode(msgspec.json.encode(notice)),
            run_at=clock.now() + timedelta(seconds=30),
        )
        for notice in adapter(provider).read_webhook(body, headers)
    ]
    with writing() as unit:
        for event in events:
            unit.write(f"{table(ProviderEvent).insert} ON CONFLICT DO NOTHING", table(ProviderEvent).row(event))
    each([event.id for event in events], apply)


@unit_of_work()
def apply(event_id: UUID) -> None:
    # Nothing locks an event while it holds a subledger, so this lock may come first.
    [event] = ProviderEvent.objects.raw(_LOCK_EVENT, [subledger_of(event_id), event_id])
    if event.status in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED):
        return
    event.run_at = _next_try(event)
    try:
        notice = msgspec.convert(event.notice, AnyNotice)
        with transaction.atomic():
            notices.apply(event.provider, notice)
        event.finish()
    except notices.NotOurs:
        event.pass_over(notices.own_reference(notice))
        if not _may_yet_be_ours(event, notice):
            event.run_at = None
    except notices.Unmatched as unmatched:
        event.keep_unmatched(str(unmatched))
    except Exception as error:
        logger.exception("The provider's event %s could not be applied", event_id)
        event.keep_failed(type(error).__name__)
    event.save()


def _next_try(event: ProviderEvent) -> datetime | None:
    """None leaves it to a person. An older operation with no answer may yet learn the reference that it names."""
    now = clock.now()
    if now - event.created_at < RETRIED_FOR:
        return now + max(now - event.created_at, timedelta(seconds=5))
    if _older_open_calls(event).filter(status=Operation.Status.UNKNOWN).exists():
        return now + timedelta(days=1)
    return None


def _may_yet_be_ours(event: ProviderEvent, notice: AnyNotice) -> bool:
    """A dispute or a dashboard's refund names only the payment, whose reference may be in a reply that we lack."""
    if isinstance(notice, OperationNotice) and notice.kind in (Kind.AUTHORIZE, Kind.PAYOUT):
        return False  # Ours always bear our key.
    unnamed = Q(provider_reference="") | Q(provider_reference__startswith=UNNAMED)
    sent = _older_open_calls(event).filter(unnamed, kind=Kind.AUTHORIZE, first_sent_at__isnull=False)
    # In this order, so that a reply which was recorded a moment ago is seen by the second look.
    return sent.exists() or bool(notices.find_anchor(event.provider, notice))


def _older_open_calls(event: ProviderEvent) -> QuerySet[Operation]:
    return Operation.objects.filter(run_at__isnull=False, provider=event.provider, created_at__lte=event.created_at)
