"""Rules that stop a payment. They know a card by its token, and by its fingerprint once that is known."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection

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
QUERIES = Path(__file__).parent / "queries"
RULES = (QUERIES / "card_rules.sql").read_text()
RULES_AND_PAYMENTS = f"{RULES} UNION ALL {(QUERIES / 'card_payments.sql').read_text()}"


@dataclass
class CardFacts:
    """What is stored about some cards. The steps of a shared commit read it together."""

    subjects: set[str] = field(default_factory=set)
    rules: list[RiskRule] = field(default_factory=list)
    has_block_list: bool = False
    last_hour: Counter[str] = field(default_factory=Counter)  # Payments by token, and by fingerprint.
    fingerprints: dict[tuple[str, str], str] = field(default_factory=dict)  # By provider and token.


def _facts(tx: Transaction, payment: Payment, subject: str) -> CardFacts:
    # Only the velocity rule counts payments. That reads every shard of a cluster, which a scheduled charge is spared.
    query = RULES_AND_PAYMENTS if payment.cardholder_present else RULES
    return tx.read_once(query, subject, partial(_read_facts, query))


def _read_facts(query: str, subjects: set[str]) -> dict[str, CardFacts]:
    facts = CardFacts()
    _add_facts(facts, query, subjects)
    if facts.fingerprints:
        _add_facts(facts, query, set(facts.fingerprints.values()))
    return dict.fromkeys(subjects, facts)


def _add_facts(facts: CardFacts, query: str, subjects: set[str]) -> None:
    facts.subjects |= subjects
    with connection.cursor() as cursor:
        cursor.execute(query, {"subjects": list(subjects), "since": clock.now() - timedelta(hours=1)})
        for kind, subject, number, whose, fingerprint in cursor.fetchall():
            if kind == "block_list":
                facts.has_block_list = True
            elif kind != "recent":
                facts.rules.append(RiskRule(kind=kind, subject=subject, limit=number, merchant_id=whose))
            else:
                facts.last_hour[subject] += number
                if fingerprint:
                    facts.fingerprints[whose, subject] = fingerprint


def _card_lock(token_or_fingerprint: str) -> Subledger:
    """By it, payments in one instant count each other."""
    return Subledger.named("card", str(digest(token_or_fingerprint)))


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
    token = "" if payment.screening else payment.token  # It was counted when the payment was made.
    card = payment.fingerprint
    recent = partial(_recent, tx, payment)
    # The token's lock is enough until the card has a second token, unless staff have set a limit, which may be 1.
    if card and (recent(card, token) > recent(token) or RiskRule.Kind.VELOCITY in rules):
        tx.lock(_card_lock(card))
    limit = _limit(rules, RiskRule.Kind.VELOCITY, settings.CARD_PAYMENTS_PER_HOUR)
    if max(recent(token), recent(card, token)) >= limit:
        return True
    for subject in filter(None, [token, card]):
        tx.add_to_total("recent payments", subject, 1)
    return False


def _recent(tx: Transaction, payment: Payment, subject: str, token: str = "") -> int:
    """The last hour's payments, with those not yet written. The facts of a card's `token` may have them already."""
    if not subject:
        return 0
    is_read = token and subject in _facts(tx, payment, token).subjects
    facts = _facts(tx, payment, token if is_read else subject)
    return facts.last_hour[subject] + tx.total("recent payments", subject, lambda _: {})


# By the `failure_code` of a payment that the check blocks.
CHECKS: dict[str, Check] = {"blocked_card": blocked_card, "amount_cap": amount_cap, "velocity": velocity}
CHECKS_OF_THE_CARD = ("blocked_card", "velocity")


def screen(tx: Transaction, payment: Payment) -> str:
    """Judges a new payment. Where its card is not known yet, it notes when to judge that."""
    if payment.cardholder_present:
        tx.lock(_card_lock(payment.token))
    facts = _facts(tx, payment, payment.token)
    is_listed = facts.has_block_list or bool(payment.barred_cards)
    payment.fingerprint = facts.fingerprints.get((payment.provider, payment.token), "")
    has_limit = payment.cardholder_present and RiskRule.Kind.VELOCITY in _applying(payment, facts.rules)
    if (is_listed or has_limit) and not payment.fingerprint:
        payment.fingerprint = tx.read_once("fingerprint", payment.token, _fingerprints).get(payment.provider, "")
    found = _barred(payment) or objection(tx, payment, payment.amount)
    if not (found or payment.fingerprint):
        if is_listed or has_limit:
            payment.screening = Payment.Screening.BEFORE_SENDING
        elif payment.cardholder_present:
            payment.screening = Payment.Screening.ON_REPLY
    return found


def objection(tx: Transaction, payment: Payment, amount: int) -> str:
    """The name of the first check that objects, if any does."""
    facts = _facts(tx, payment, payment.token)
    rules = [*facts.rules, *_blocks_on_card(tx, payment, facts)]
    if facts.has_block_list and payment.customer:
        rules += _facts(tx, payment, payment.customer).rules
    applying = _applying(payment, rules)
    return next((name for name, check in CHECKS.items() if check(tx, payment, amount, applying)), "")


def objection_to_card(tx: Transaction, payment: Payment) -> str:
    """As `objection`, for a payment whose fingerprint has just been learnt, and is not stored yet."""
    facts = _facts(tx, payment, payment.fingerprint)
    rules = _applying(payment, [*facts.rules, *_blocks_on_card(tx, payment, facts)])
    objecting = (name for name in CHECKS_OF_THE_CARD if CHECKS[name](tx, payment, payment.amount, rules))
    return _barred(payment) or next(objecting, "")


def _barred(payment: Payment) -> str:
    return (payment.barred_cards or {}).get(payment.fingerprint, "")


def _fingerprints(tokens: set[str]) -> dict[str, dict[str, str]]:
    """By token and provider, however long ago they were learnt."""
    found: dict[str, dict[str, str]] = {token: {} for token in tokens}
    known = Payment.objects.filter(token__in=tokens).exclude(fingerprint="")
    for token, provider, fingerprint in known.values_list("token", "provider", "fingerprint").distinct():
        found[token][provider] = fingerprint
    return found


def _blocks_on_card(tx: Transaction, payment: Payment, facts: CardFacts) -> list[RiskRule]:
    if not (facts.has_block_list and payment.fingerprint):
        return []
    return tx.read_once("blocks on card", payment.fingerprint, _read_blocks)


def _read_blocks(fingerprints: set[str]) -> dict[str, list[RiskRule]]:
    """A rule on one of a card's tokens is a rule on the card, so it is given here as one on the fingerprint."""
    blocks = RiskRule.objects.filter(kind=RiskRule.Kind.BLOCKED_CARD)
    paid = Payment.objects.filter(fingerprint__in=fingerprints, token__in=blocks.values("subject"))
    cards = dict(paid.exclude(fingerprint="").values_list("token", "fingerprint").distinct())
    found: dict[str, list[RiskRule]] = {fingerprint: [] for fingerprint in fingerprints}
    for rule in blocks.filter(subject__in=[*fingerprints, *cards]):
        rule.subject = cards.get(rule.subject, rule.subject)
        found[rule.subject].append(rule)
    return found


def _applying(payment: Payment, rules: list[RiskRule]) -> dict[str, RiskRule]:
    subjects: dict[str, list[str]] = {
        RiskRule.Kind.BLOCKED_CARD: list(filter(None, [payment.token, payment.customer, payment.fingerprint])),
        RiskRule.Kind.AMOUNT_CAP: [payment.currency],
        RiskRule.Kind.VELOCITY: [""],
    }
    found = [rule for rule in rules if rule.subject in subjects[rule.kind]]
    # Of each kind the last counts: a merchant's own rule before a general one, and then the stricter.
    found.sort(key=lambda rule: (bool(rule.merchant_id), -(rule.limit or 0)))
    return {rule.kind: rule for rule in found if rule.merchant_id in (None, payment.merchant_id)}


def _limit(rules: dict[str, RiskRule], kind: str, default: int) -> int:
    return rules[kind].limit or 0 if kind in rules else default
