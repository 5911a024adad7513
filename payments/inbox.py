"""Providers' webhooks: stored first, then applied, and tried again until they are."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db import transaction

from core import clock
from core.ids import derived_id, subledger_of
from core.jobs import each
from core.models import Subledger
from payments import notices
from payments.models import ProviderEvent
from payments.providers.base import AnyNotice
from payments.routing import adapter

logger = logging.getLogger(__name__)

RETRIED_FOR = timedelta(days=8)  # Longer than any operation is repeated. After that it waits for a person.


def receive(provider: str, body: bytes, headers: Mapping[str, str]) -> None:
    subledger = Subledger.named("provider", provider).id
    events = [
        ProviderEvent(
            id=derived_id(subledger, notice.id),
            subledger=subledger,
            provider=provider,
            notice=msgspec.to_builtins(notice),
            run_at=clock.now() + timedelta(seconds=30),
        )
        for notice in adapter(provider).read_webhook(body, headers)
    ]
    ProviderEvent.objects.bulk_create(events, ignore_conflicts=True)
    each([event.id for event in events], apply)


@transaction.atomic
def apply(event_id: UUID) -> None:
    # Nothing locks an event while it holds a subledger, so this lock may come first.
    event = ProviderEvent.objects.select_for_update().get(subledger=subledger_of(event_id), pk=event_id)
    if event.status in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED):
        return
    age = clock.now() - event.created_at
    event.run_at = clock.now() + max(age, timedelta(seconds=5)) if age < RETRIED_FOR else None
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
