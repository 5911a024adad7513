import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import stripe

from payments.providers.base import (
    AnyNotice,
    BadSignature,
    BadWebhook,
    DisputeNotice,
    DisputeStatus,
    HoldEnded,
    Kind,
    OperationNotice,
    Outcome,
    Result,
)
from payments.providers.outcomes import UNREADABLE
from payments.providers.stripe import objects
from payments.providers.stripe.declines import decline
from payments.providers.stripe.objects import UNITS, Json

MAX_AGE_SECONDS = 300


def read(body: bytes, signature: str, secrets: Sequence[str]) -> list[AnyNotice]:
    if not any(_signed_with(secret, body, signature) for secret in secrets):
        raise BadSignature("No webhook secret matches a recent Stripe-Signature.")
    try:
        event = json.loads(body)
        # An event that names an account is about a merchant's own money at Stripe.
        notice = None if event.get("account") else _notice(event)
    except UNREADABLE as error:
        raise BadWebhook(f"Unreadable Stripe event: {type(error).__name__}") from error
    return [notice] if notice else []


def _signed_with(secret: str, body: bytes, signature: str) -> bool:
    with suppress(stripe.SignatureVerificationError, UnicodeError, TypeError):
        return stripe.WebhookSignature.verify_header(body, signature, secret, tolerance=MAX_AGE_SECONDS)
    return False


def _notice(event: Json) -> AnyNotice | None:
    subject = event["data"]["object"]
    is_intent = event["type"].startswith("payment_intent.")
    common: dict[str, Any] = {
        "id": event["id"],
        "occurred_at": datetime.fromtimestamp(event["created"], UTC),
        "payment_reference": subject["id"] if is_intent else subject.get("payment_intent") or "",
    }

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

    match event["type"]:
        case "charge.succeeded":  # Unlike the intent's own events, it says what the hold allows.
            return operation(Kind.AUTHORIZE, objects.approval(subject))
        case "payment_intent.payment_failed":
            return operation(Kind.AUTHORIZE, decline(subject["last_payment_error"], subject["id"]))
        case "payment_intent.canceled":
            return HoldEnded(**common, expired=subject["cancellation_reason"] in ("expired", "automatic"))
        case "payment_intent.succeeded" if _lapsed_after_a_capture(subject):
            return HoldEnded(**common, expired=True)
        case "refund.created" | "refund.updated" | "refund.failed":
            return operation(Kind.REFUND, objects.refund(subject))
        case "transfer.created":
            return operation(Kind.PAYOUT, objects.payout(subject))
        case "transfer.reversed":
            returned = Outcome(result=Result.FAILED_FOR_GOOD, reference=subject["id"], code="payout_returned")
            return operation(Kind.PAYOUT, returned, "amount_reversed")
        case event_type if event_type.startswith("charge.dispute."):
            return _dispute(subject, common)
    return None


def _lapsed_after_a_capture(intent: Json) -> bool:
    return intent["amount_received"] < intent["amount"] and objects.CLOSED_BY not in intent["metadata"]


def _dispute(dispute: Json, common: dict[str, Any]) -> DisputeNotice:
    transactions = dispute["balance_transactions"]
    match dispute["status"]:
        case "warning_needs_response" | "warning_under_review":
            status = DisputeStatus.INQUIRY
        case "won" | "warning_closed":
            status = DisputeStatus.WON
        case "lost":
            status = DisputeStatus.LOST
        case "prevented":  # The network either blocked the dispute or paid the cardholder back.
            withdrawn = sum(transaction["amount"] for transaction in transactions) < 0
            status = DisputeStatus.LOST if withdrawn else DisputeStatus.WON
        case _:
            status = DisputeStatus.OPEN
    fee_currency = transactions[0]["currency"].upper() if transactions else ""
    return DisputeNotice(
        **common,
        reference=dispute["id"],
        status=status,
        amount=UNITS.to_iso(dispute["amount"], dispute["currency"]),
        currency=dispute["currency"].upper(),
        fee=UNITS.to_iso(sum(transaction["fee"] for transaction in transactions), fee_currency),
        fee_currency=fee_currency,
        reason=dispute["reason"],
        respond_by=objects.moment(dispute["evidence_details"].get("due_by")),
    )
