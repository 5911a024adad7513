"""Providers' webhooks: stored first, then applied, and tried again until they are."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction

from core import clock
from core.ids import derived_id, subledger_of
from core.jobs import each
from core.models import Subledger
from core.money import MAX_AMOUNT
from core.tables import table
from core.unit import unit_of_work, writing
from payments import notices
from payments.models import Operation, ProviderEvent
from payments.providers.base import AnyNotice, BadWebhook
from payments.providers.outcomes import UNREADABLE
from payments.routing import adapter

logger = logging.getLogger(__name__)

RETRIED_FOR = timedelta(days=8)  # Longer than any operation is repeated.
LONGEST_TEXT_BYTES = 2000  # A reference has to fit in an index.
_LOCK_EVENT = "SELECT * FROM payments_providerevent WHERE subledger = %s AND id = %s FOR UPDATE"


def receive(provider: str, body: bytes, headers: Mapping[str, str]) -> None:
    subledger = Subledger.named("provider", provider).id
    events = [
        ProviderEvent(
            id=derived_id(subledger, notice["id"]),
            subledger=subledger,
            provider=provider,
            notice=notice,
            run_at=clock.now() + timedelta(seconds=30),
        )
        for notice in map(_storable, adapter(provider).read_webhook(body, headers))
    ]
    with writing() as unit:
        for event in events:
            unit.write(f"{table(ProviderEvent).insert} ON CONFLICT DO NOTHING", table(ProviderEvent).row(event))
    each([event.id for event in events], apply)


def _storable(notice: AnyNotice) -> dict[str, Any]:
    """An adapter copies values as the provider sent them, and a signature does not make them sound."""
    try:
        fields = msgspec.json.decode(msgspec.json.encode(notice))
        checked = msgspec.convert(fields, AnyNotice)
    except (msgspec.MsgspecError, *UNREADABLE) as error:
        raise BadWebhook(f"A value has the wrong type or encoding: {type(error).__name__}") from None
    _check_values(checked)
    return fields


def _check_values(record: msgspec.Struct) -> None:
    for name, value in msgspec.structs.asdict(record).items():
        match value:
            case msgspec.Struct():
                _check_values(value)
            case str() if "\0" in value or len(value.encode()) > LONGEST_TEXT_BYTES:
                raise BadWebhook(f"The {name} is too long, or holds a NUL character")
            case int() if not 0 <= value <= MAX_AMOUNT:
                raise BadWebhook(f"The {name} is out of range")
            case datetime() if not (value.tzinfo and 2000 <= value.year < 3000):
                raise BadWebhook(f"The {name} is out of range, or has no time zone")


@unit_of_work()
def apply(event_id: UUID) -> None:
    # Nothing locks an event while it holds a subledger, so this lock may come first.
    [event] = ProviderEvent.objects.raw(_LOCK_EVENT, [subledger_of(event_id), event_id])
    if event.status in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED):
        return
    event.run_at = _next_try(event)
    try:
        with transaction.atomic():
            notices.apply(event.provider, msgspec.convert(event.notice, AnyNotice))
        event.finish()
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
    unanswered = Operation.objects.filter(run_at__isnull=False, status=Operation.Status.UNKNOWN)
    if unanswered.filter(provider=event.provider, created_at__lte=event.created_at).exists():
        return now + timedelta(days=1)
    return None
