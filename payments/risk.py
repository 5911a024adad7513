"""Rules that stop a payment before it reaches a provider or the ledger."""

from collections.abc import Callable
from datetime import timedelta
from itertools import chain
from typing import Any

from django.conf import settings
from django.db.models import Count

from core import clock
from core.db.transaction import Transaction
from core.ids import digest
from core.models import Subledger
from payments.models import Payment, RiskRule
from payments.routing import Card

# Given the payment, the amount that it would hold in all, and the rules that staff have set for it.
Check = Callable[[Transaction, Payment, int, dict[str, RiskRule]], bool]

# With no exchange rates here, the default cap knows only which currencies have a large unit.
LARGE_UNITS = frozenset(["AUD", "BHD", "CAD", "CHF", "EUR", "GBP", "JOD", "NZD", "SGD", "USD"])


def _card_lock(token: str) -> Subledger:
    """By it, payments in one instant count each other."""
    return Subledger.named("card", str(digest(token)))


def paying_with(card: Card) -> dict[str, Any]:
    """The options of `once` with which the requests of a shared commit lock and judge their cards together."""
    return {"also_lock": [_card_lock(card.token)], "also_prefetch": [card.token, card.customer]}


def blocked_card(tx: Transaction, payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    return RiskRule.Kind.BLOCKED_CARD in rules


def amount_cap(tx: Transaction, payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    default = 10**7 if payment.currency in LARGE_UNITS else 10**10
    return amount > _limit(rules, RiskRule.Kind.AMOUNT_CAP, default)


def velocity(tx: Transaction, payment: Payment, amount: int, rules: dict[str, RiskRule]) -> bool:
    # A company card pays for many bookings, whose later parts we ourselves send close together.
    if not payment.cardholder_present or payment.authorized:
        return False
    limit = _limit(rules, RiskRule.Kind.VELOCITY, settings.CARD_PAYMENTS_PER_HOUR)
    tx.lock(_card_lock(payment.token))
    if tx.total("recent payments", payment.token, _count_recent_payments) >= limit:
        return True
    tx.add_to_total("recent payments", payment.token, 1)
    return False


def _count_recent_payments(tokens: set[str]) -> dict[str, int]:
    since = clock.now() - timedelta(hours=1)
    recent = Payment.objects.filter(token__in=tokens, created_at__gt=since, cardholder_present=True)
    return dict(recent.exclude(status=Payment.Status.BLOCKED).values_list("token").annotate(count=Count("*")))


# By the `failure_code` of a payment that the check blocks.
CHECKS: dict[str, Check] = {"blocked_card": blocked_card, "amount_cap": amount_cap, "velocity": velocity}


def objection(tx: Transaction, payment: Payment, amount: int) -> str:
    """The name of the first check that objects, if any does."""
    subjects = {
        RiskRule.Kind.BLOCKED_CARD: [payment.token, payment.customer],
        RiskRule.Kind.AMOUNT_CAP: [payment.currency],
        RiskRule.Kind.VELOCITY: [""],
    }
    found = tx.settings(RiskRule, subject=set(chain(*subjects.values())))
    found = [rule for rule in found if rule.subject in subjects[RiskRule.Kind(rule.kind)]]
    # Of each kind the last counts: a merchant's own rule before a general one, and then the stricter.
    found.sort(key=lambda rule: (bool(rule.merchant_id), -(rule.limit or 0)))
    rules = {rule.kind: rule for rule in found if rule.merchant_id in (None, payment.merchant_id)}
    return next((name for name, check in CHECKS.items() if check(tx, payment, amount, rules)), "")


def _limit(rules: dict[str, RiskRule], kind: str, default: int) -> int:
    return rules[kind].limit or 0 if kind in rules else default
