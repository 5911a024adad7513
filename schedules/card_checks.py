"""Asks the provider whether a plan's card can be charged later, where no charge at booking finds that out."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.db import connection

from core import clock
from core.db.transaction import locking
from core.models import Subledger
from core.refusals import Invalid
from payments.models import ProviderPause
from payments.operations import rate_limits
from payments.providers.base import UNANSWERED, CardCheck, Provider
from payments.routing import Card, adapter
from schedules.models import Plan
from schedules.recalculate import editing

logger = logging.getLogger(__name__)
T = TypeVar("T")
ASK_AGAIN_AFTER = timedelta(minutes=30)


class NotAsked(Exception):
    """Leaves the transaction, since no provider is called inside one."""

    def __init__(self, provider: str, card: Card, currency: str) -> None:
        self.question = provider, card, currency


def asking_if_needed(request: Callable[[CardCheck | None], T]) -> T:
    """A replay, a refusal and a booking that is charged at once all end in the first run, with no extra call."""
    try:
        return request(None)
    except NotAsked as needed:
        return request(ask(*needed.question))


def ask(provider: str, card: Card, currency: str) -> CardCheck:
    if provider not in settings.PROVIDERS or ProviderPause.objects.filter(provider=provider).exists():
        return UNANSWERED
    connection.close()
    if not rate_limits.wait_for_turn(provider):
        return UNANSWERED
    try:
        return adapter(provider).check_card(card.token, card.customer or "", currency)
    except Exception as error:  # Whatever the network does, it says nothing against the card.
        logger.warning("A card could not be checked at %s: %s", provider, type(error).__name__)
        return UNANSWERED


def require_customer(provider: Provider, card: Card) -> None:
    if not card.customer and provider.needs_customer(card.token):
        raise Invalid(
            "card.customer", f"{provider.name} charges a card again only for the customer that it is saved for"
        )


def accept(plan: Plan, provider: str, card: Card, check: CardCheck | None) -> None:
    """An outage refuses no booking: the card is then taken on trust, and checked once the provider answers."""
    if check is None:
        raise NotAsked(provider, card, plan.currency)
    if check.problem:
        raise Invalid(f"card.{check.field}", check.problem)
    plan.card_check_at = None if check.answered else clock.now() + ASK_AGAIN_AFTER


def check_later(plan_id: UUID) -> None:
    asked = Plan.with_id(plan_id).get()
    check = ask(asked.provider, asked.card, asked.currency) if asked.is_live and asked.open else CardCheck()
    with locking(Subledger.of(plan_id)) as tx, editing(tx, tx.get(Plan, plan_id)) as state:
        plan = state.plan
        if not plan.card_check_at:
            return
        if not check.answered or plan.card != asked.card or state.has_card_waiting():
            plan.card_check_at = clock.now() + ASK_AGAIN_AFTER
            return
        plan.card_check_at = None
        if check.problem:
            state.add_event("card_unusable", audience="hotel", reason=f"card.{check.field}: {check.problem}")
