"""Rules that stop a payment before it reaches a provider or the ledger."""

from collections.abc import Callable
from datetime import timedelta
from itertools import chain

from django.conf import settings

from core import clock
from core.ids import digest
from core.models import Subledger
from core.tables import Above
from core.unit import count, fetch
from payments.models import Payment, RiskRule

# Given the payment, the amount that it would hold in all, and the rules that staff have set for it.
Check = Callable[[Payment, int, dict[str, RiskRule]], bool]

# With no exchange rates here, the default cap knows only which currencies have a large unit.
LARGE_UNITS = frozenset(["AUD", "BHD", "CAD", "CHF", "EUR", "GBP", "JOD", "NZD", "SGD", "USD"])
_TRIED = set(Payment.Status.values) - {Payment.Status.BLOCKED}


def card_lock(token: str) -> Subledger:
    """A request that pays with the cardholder present takes it, so that payments in one instant count each other."""
    return Subledger.named("card", str(digest(token)))


def blocked_card(payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    return RiskRule.Kind.BLOCKED_CARD in rules


def amount_cap(payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    default = 10**7 if payment.currency in LARGE_UNITS else 10**10
    return amount > _limit(rules, RiskRule.Kind.AMOUNT_CAP, default)


def velocity(payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    # A company card pays for many bookings, whose later parts we ourselves send close together.
    if not payment.cardholder_present or payment.authorized:
        return False
    limit = _limit(rules, RiskRule.Kind.VELOCITY, settings.CARD_PAYMENTS_PER_HOUR)
    last_hour = Above(clock.now() - timedelta(hours=1))
    recent = count(Payment, limit, token=payment.token, created_at=last_hour, cardholder_present=True, status=_TRIED)
    return recent >= limit


CHECKS: list[Check] = [blocked_card, amount_cap, velocity]


def objection(payment: Payment, amount: int) -> str:
    """The name of the first check that objects, if any does."""
    subjects = {
        RiskRule.Kind.BLOCKED_CARD: [payment.token, payment.customer],
        RiskRule.Kind.AMOUNT_CAP: [payment.currency],
        RiskRule.Kind.VELOCITY: [""],
    }
    found = fetch(RiskRule, subject=set(chain(*subjects.values())))
    found = [rule for rule in found if rule.subject in subjects[RiskRule.Kind(rule.kind)]]
    # Of each kind the last counts: a merchant's own rule before a general one, and then the stricter.
    found.sort(key=lambda rule: (bool(rule.merchant_id), -(rule.limit or 0)))
    rules = {rule.kind: rule for rule in found if rule.merchant_id in (None, payment.merchant_id)}
    return next((check.__name__ for check in CHECKS if check(payment, amount, rules)), "")


def _limit(rules: dict[str, RiskRule], kind: str, default: int) -> int:
    return rules[kind].limit or 0 if kind in rules else default
