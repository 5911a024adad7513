"""Providers' webhooks: stored first, then applied, and tried again until they are."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet

from core import clock
from core.db.locks import LockBusy, is_lock_conflict
from core.db.tables import table_of
from core.db.transaction import Transaction, locking
from core.ids import derived_id, subledger_of
from core.jobs import each, enqueue_on_commit
from core.models import Subledger
from payments.models import Operation, ProviderEvent
from payments.providers.base import UNNAMED, AnyNotice, Kind, OperationNotice, ReportReady
from payments.reconciliation.imports import import_announced_reports
from payments.routing import adapter
from payments.webhooks import matching

logger = logging.getLogger(__name__)

RETRIED_FOR = timedelta(days=8)  # Longer than any operation is repeated.
LONGEST_WAIT_SECONDS = 0.25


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
    table_of(ProviderEvent).insert_missing(events)
    each([event.id for event in events], _apply_unless_busy)


def _apply_unless_busy(event_id: UUID) -> None:
    """A waiting webhook would keep a connection from other requests, so one whose record is busy is left to its job."""
    with suppress(LockBusy), locking(wait_seconds=LONGEST_WAIT_SECONDS) as tx:
        apply(tx, event_id)


def apply_stored(event_id: UUID) -> None:
    with locking() as tx:
        apply(tx, event_id)


def apply(tx: Transaction, event_id: UUID) -> None:
    # Its own row is its lock, since an import holds the provider's subledger for long. That lock always comes first.
    inbox = table_of(ProviderEvent)
    [event] = map(inbox.record, inbox.select({"subledger": subledger_of(event_id), "id": event_id}, for_update=True))
    if event.status in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED):
        return
    event.run_at = _next_try(event)
    try:
        notice = msgspec.convert(event.notice, AnyNotice)
        if isinstance(notice, ReportReady):
            enqueue_on_commit(import_announced_reports, [event.id])
        else:
            with transaction.atomic():
                matching.apply(tx, event.provider, notice)
        event.finish()
    except matching.NotOurs:
        event.pass_over(matching.own_reference(notice))
        if not _may_yet_be_ours(event, notice):
            event.run_at = None
    except matching.Unmatched as unmatched:
        event.keep_unmatched(str(unmatched))
    except Exception as error:
        if isinstance(error, LockBusy) or is_lock_conflict(error):
            raise
        logger.exception("The provider's event %s could not be applied", event_id)
        event.keep_failed(type(error).__name__)
    inbox.update_all([event])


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
    return sent.exists() or bool(matching.find_anchor(event.provider, notice))


def _older_open_calls(event: ProviderEvent) -> QuerySet[Operation]:
    return Operation.objects.filter(run_at__isnull=False, provider=event.provider, created_at__lte=event.created_at)
