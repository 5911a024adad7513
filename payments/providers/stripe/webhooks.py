import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

import stripe
from msgspec.structs import replace

from payments.providers.base import (
    REHEARSAL,
    AnyNotice,
    BadSignature,
    DisputeNotice,
    DisputeStatus,
    Hold,
    HoldChanged,
    HoldEnded,
    Kind,
    OperationNotice,
    Outcome,
    Result,
    Unclear,
)
from payments.providers.reading import read_signed
from payments.providers.stripe import objects
from payments.providers.stripe.declines import decline
from payments.providers.stripe.disputes import evidence_status
from payments.providers.stripe.events import Meaning, meaning_of
from payments.providers.stripe.objects import UNITS, Json

MAX_AGE_SECONDS = 300
API_VERSION = stripe.api_version  # The SDK's own, such as 2026-12-16.endive.
OLDEST_VERSION = "2024-06-20"
# Before this API version, a partial capture or a cancel made a refund of what it released.
NO_REFUND_FOR_A_RELEASE = "2025-03-31"


def read(body: bytes, signature: str, secrets: Sequence[str]) -> list[AnyNotice]:
    if not any(_signed_with(secret, body, signature) for secret in secrets):
        raise BadSignature("No webhook secret matches a recent Stripe-Signature.")
    return read_signed(body, lambda: _notice(json.loads(body)))


def _signed_with(secret: str, body: bytes, signature: str) -> bool:
    with suppress(stripe.SignatureVerificationError, UnicodeError, TypeError):
        return stripe.WebhookSignature.verify_header(body, signature, secret, tolerance=MAX_AGE_SECONDS)
    return False


def is_our_release(version: str) -> bool:
    """Stripe's monthly versions only add to the release that their suffix names."""
    return version.partition(".")[2] == API_VERSION.partition(".")[2]


def is_readable(version: str) -> bool:
    return is_our_release(version) or OLDEST_VERSION <= version <= API_VERSION


def _notice(event: Json) -> AnyNotice | None:
    meaning = meaning_of(event["type"])
    # An event that names an account is about a merchant's own money at Stripe.
    if meaning is Meaning.NOTHING or event.get("account"):
        return None
    subject = event["data"]["object"]
    is_payment = event["type"].rpartition(".")[0] in ("payment_intent", "charge") or meaning is None
    common: dict[str, Any] = {
        "id": event["id"],
        "occurred_at": datetime.fromtimestamp(event["created"], UTC),
        "payment_reference": (
            subject.get("payment_intent") or subject.get("charge") or (subject.get("id", "") if is_payment else "")
        ),
        "marked": bool(key := objects.key_of(subject)) and not key.startswith(REHEARSAL),
    }

    if not is_readable(version := event.get("api_version") or API_VERSION):
        problem = f"This {event['type']} is in API version {version}. Make a webhook endpoint with {API_VERSION}."
        return Unclear(**common, key=key, problem=problem)

    def operation(kind: Kind, outcome: Outcome, amount_field: str = "amount") -> OperationNotice:
        return OperationNotice(
            **common,
            kind=kind,
            outcome=outcome,
            key=objects.key_of(subject),
            amount=UNITS.to_iso(subject[amount_field], subject["currency"]),
            currency=subject["currency"].upper(),
            reversal=kind is not Kind.AUTHORIZE and outcome.result is Result.FAILED_FOR_GOOD,
        )

    match meaning:
        case Meaning.AUTHORIZED:
            return operation(Kind.AUTHORIZE, objects.approval(subject))
        case Meaning.DECLINED if subject["last_payment_error"].get("code") == objects.INVALID_PARAMETER:
            return None  # The reply tells of it, and the hold may have gone again under its next key.
        case Meaning.DECLINED:
            return operation(Kind.AUTHORIZE, decline(subject["last_payment_error"], subject["id"]))
        case Meaning.INTENT_TOTALS:
            totals = objects.hold(subject)
            ended = totals.ended or event["type"] == "payment_intent.succeeded"
            is_hold = subject.get("capture_method", "manual") == "manual"
            return HoldChanged(**common, hold=replace(totals, ended=ended)) if is_hold else None
        case Meaning.LAST_CAPTURE:
            currency = subject["currency"].upper()
            captured = UNITS.to_iso(subject["amount_captured"], currency)
            return HoldChanged(**common, hold=Hold(currency=currency, captured=captured, ended=True))
        case Meaning.HOLD_ENDED:
            return HoldEnded(**common, expired=event["type"] == "charge.expired" or objects.has_lapsed(subject))
        case Meaning.REFUND if subject.get("reason") == "expired_uncaptured_charge":
            return HoldEnded(**common, expired=True)
        case Meaning.REFUND:
            return replace(operation(Kind.REFUND, objects.refund(subject)), moves_money=_moves_money(subject, event))
        case Meaning.PAID_OUT:
            return operation(Kind.PAYOUT, objects.payout(subject))
        case Meaning.PAYOUT_RETURNED:
            returned = Outcome(result=Result.FAILED_FOR_GOOD, reference=subject["id"], code="payout_returned")
            return operation(Kind.PAYOUT, returned, "amount_reversed")
        case Meaning.DISPUTE:
            return _dispute(subject, common)
    return Unclear(**common, key=objects.key_of(subject), problem=f"Quittance has no rule for {event['type']}.")


def _moves_money(refund: Json, event: Json) -> bool | None:
    """Only money that moves has a balance transaction, except that older versions gave one to a partial release."""
    transaction, is_asked_for = refund.get("balance_transaction"), bool(refund.get("reason"))
    is_old = (event.get("api_version") or NO_REFUND_FOR_A_RELEASE) < NO_REFUND_FOR_A_RELEASE
    if not is_asked_for and (is_old or ("balance_transaction" in refund and not transaction)):
        return False
    return True if transaction else None


def _dispute(dispute: Json, common: dict[str, Any]) -> DisputeNotice:
    transactions, currency = dispute.get("balance_transactions") or [], dispute["currency"].upper()
    amount = UNITS.to_iso(dispute["amount"], currency)
    moved = [transaction for transaction in transactions if transaction["amount"]]
    movements = _movements(moved, amount, currency, is_won=dispute["status"] == "won")
    match dispute["status"]:
        case "warning_needs_response" | "warning_under_review":
            status = DisputeStatus.INQUIRY
        case "won" | "warning_closed":
            status = DisputeStatus.WON
        case "lost":
            status = DisputeStatus.LOST
        case "prevented":  # The network either blocked the dispute or paid the cardholder back.
            status = DisputeStatus.LOST if sum(movements) > 0 else DisputeStatus.WON
        case _:
            status = DisputeStatus.OPEN
    fee_currency = transactions[0].get("currency", currency).upper() if transactions else ""
    return DisputeNotice(
        **common,
        reference=dispute["id"],
        status=status,
        amount=amount,
        currency=currency,
        movements=movements,
        fee=UNITS.to_iso(sum(transaction.get("fee", 0) for transaction in transactions), fee_currency),
        fee_currency=fee_currency,
        reason=dispute.get("reason") or "",
        respond_by=objects.moment((dispute.get("evidence_details") or {}).get("due_by")),
        evidence_status=evidence_status(dispute),
    )


def _movements(transactions: list[Json], disputed: int, currency: str, *, is_won: bool) -> tuple[int, ...]:
    """A partly won dispute is `lost`, so only its balance transactions say how much stays withdrawn."""
    if transactions and transactions[0]["amount"] > 0:  # The newest is first.
        transactions = transactions[::-1]
    if transactions and transactions[0]["amount"] > 0:
        raise ValueError("A dispute's money cannot come back before it is withdrawn")
    if all(each.get("currency", currency).upper() == currency for each in transactions):
        return tuple(-UNITS.to_iso(each["amount"], currency) for each in transactions)
    # They are in the settlement currency, each at its own day's rate. The first is the whole disputed amount.
    values = [each["amount"] / Fraction(each.get("exchange_rate") or 1) for each in transactions]
    movements = [round(disputed * value / values[0]) for value in values]
    if is_won and movements[-1] < 0:  # All is back, whatever the rate has done since.
        movements[-1] -= sum(movements)
    return tuple(movements)
