"""The terms that a booking service hands over, and the plan that they describe."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Annotated, Literal
from uuid import UUID
from zoneinfo import available_timezones

from msgspec import Meta

from core import clock
from core.db.transaction import Transaction
from core.fields import Amount, Body, Currency, Name, Text, check_currency
from core.ids import derived_id, subledger_of
from core.refusals import Invalid
from payments import routing
from payments.models import Merchant
from payments.routing import Card
from schedules import amounts, card_checks, times
from schedules.models import Charge, Plan
from schedules.state import PlanState

FURTHEST_CHECK_IN_YEARS = 5
Percent = Annotated[str, Meta(pattern=r"^[0-9]{1,3}(\.[0-9]{1,20})?$")] | Annotated[int, Meta(ge=0, le=100)]
Days = Annotated[int, Meta(ge=0, le=366 * FURTHEST_CHECK_IN_YEARS)]

_zones = cache(available_timezones)


class Part(Body):
    percent: Percent
    at: Literal["booking"] | None = None
    days_before_check_in: Days | None = None


class PolicyStep(Body):
    days_before_check_in: Days
    refund_percent: Percent


class Terms(Body):
    booking: Name
    merchant: Name
    total: Amount
    currency: Currency
    card: Card
    check_in: date
    time_zone: Text
    parts: Annotated[list[Part], Meta(min_length=1, max_length=1000)]
    cancellation_policy: Annotated[list[PolicyStep], Meta(max_length=100)] | None = None


def check_check_in(plan: Plan, check_in: date) -> None:
    today = times.today(plan)
    if check_in < today:
        raise Invalid("check_in", f"It is in the past: the hotel's date is {today}")
    if (check_in.year - FURTHEST_CHECK_IN_YEARS, check_in.month, check_in.day) > today.timetuple()[:3]:
        raise Invalid("check_in", f"It is more than {FURTHEST_CHECK_IN_YEARS} years away")


def _check(terms: Terms) -> None:
    check_currency(terms.currency)
    if terms.booking == "preview":
        raise Invalid("booking", "`preview` is the name of a path, and cannot be a booking's")
    if terms.time_zone not in _zones() or terms.time_zone == "localtime":
        raise Invalid("time_zone", "Expected an IANA time zone, such as Europe/Berlin")
    for index, part in enumerate(terms.parts):
        if (part.at is None) == (part.days_before_check_in is None):
            raise Invalid(f"parts[{index}]", "Expected one of `at` and `days_before_check_in`")
    if sum(Fraction(part.percent) for part in terms.parts) != 100:
        raise Invalid("parts", f"The percents sum to {sum(Decimal(part.percent) for part in terms.parts)}, not 100")
    for index, step in enumerate(terms.cancellation_policy or []):
        if Fraction(step.refund_percent) > 100:
            raise Invalid(f"cancellation_policy[{index}].refund_percent", "Expected at most 100")


def draft(tx: Transaction, plan_id: UUID, terms: Terms, merchant: Merchant) -> PlanState:
    """The plan and its charges, unsaved. A preview shows this, and a booking saves it."""
    _check(terms)
    provider = routing.route(terms.card, merchant, terms.currency)
    routing.check_chargeable(provider, terms.total, terms.currency, "total")
    card_checks.require_customer(provider, terms.card)
    plan = Plan(
        id=plan_id,
        subledger=subledger_of(plan_id),
        booking=terms.booking,
        merchant=merchant,
        currency=terms.currency,
        total=terms.total,
        open=terms.total,
        check_in=terms.check_in,
        time_zone=terms.time_zone,
        policy=[[step.days_before_check_in, str(step.refund_percent)] for step in terms.cancellation_policy or []],
        charge_window_start=merchant.charge_window_start,
        charge_window_end=merchant.charge_window_end,
        card_update_hours=merchant.card_update_hours,
        **merchant.terms(terms.currency),
        provider=provider.name,
        token=terms.card.token,
        customer=terms.card.customer or "",
    )
    check_check_in(plan, terms.check_in)

    now = clock.now().replace(microsecond=0)
    charges = [
        Charge(
            subledger=plan.subledger,
            plan=plan,
            provider=plan.provider,
            percent=Decimal(part.percent),
            days_before_check_in=part.days_before_check_in,
            due_at=times.due_at(plan, part.days_before_check_in, now),
        )
        for part in terms.parts
    ]
    charges.sort(key=lambda charge: charge.due_at)
    amounts.share_out(plan.total, charges, provider.step(plan.currency))
    while len(charges) > 1 and charges[1].due_at == now:
        amounts.join(charges.pop(0), charges[0])
    charges = amounts.join_small(charges, provider.minimum(plan.currency))
    for position, charge in enumerate(charges):
        charge.id, charge.position = derived_id(plan.subledger, plan.id, position), position
    return PlanState(tx, plan, charges)
