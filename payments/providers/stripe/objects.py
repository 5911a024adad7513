"""What Stripe's objects say about a call. Replies, look-ups and webhooks are all read here."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from payments.providers.amounts import Units
from payments.providers.base import Call, Hold, Kind, Outcome, Result
from payments.providers.outcomes import ABSENT, NOT_FOUND
from payments.providers.stripe.declines import decline
from payments.providers.stripe.methods import read_method, read_refund_reference

Json = dict[str, Any]

UNITS = Units(ISK=2, UGX=2, MGA=0)
OPERATION = "quittance_operation"  # The metadata field that holds the key of the call that made the object.
CLOSED_BY = "quittance_closed_by"  # Set by our last capture, to tell it from one at the dashboard.
INVALID_PARAMETER = "payment_intent_invalid_parameter"  # Such as a feature that the account lacks.


def key_of(stripe_object: Json) -> str:
    return (stripe_object.get("metadata") or {}).get(OPERATION, "")


def is_left_over(intent: Json) -> bool:
    """A hold that is refused for the account's features leaves an intent behind, which no bank has seen."""
    code = (intent.get("last_payment_error") or {"code": INVALID_PARAMETER}).get("code")
    return intent.get("status") in ("requires_payment_method", "requires_confirmation") and code == INVALID_PARAMETER


def currencies(balance: Json) -> list[str]:
    return sorted({funds["currency"].upper() for funds in (*balance["available"], *balance["pending"])})


def moment(timestamp: int | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def approval(charge: Json) -> Outcome:
    card = (charge.get("payment_method_details") or {}).get("card") or {}
    return Outcome(
        result=Result.SUCCEEDED,
        reference=charge.get("payment_intent") or charge["id"],
        charge_reference=charge["id"],
        method=read_method(charge.get("payment_method_details")),
        expires_at=moment(card.get("capture_before")),
        multicapture=(card.get("multicapture") or {}).get("status") == "available",
        incremental=(card.get("incremental_authorization") or {}).get("status") == "available",
    )


def authorization(intent: Json) -> Outcome:
    reference = intent["id"]
    match intent["status"]:
        case "succeeded" | "requires_capture":
            return approval(intent["latest_charge"])
        case "requires_payment_method" if intent.get("last_payment_error"):
            return decline(intent["last_payment_error"], reference)
        case "requires_action":
            redirect = intent["next_action"].get("redirect_to_url") or {}
            action = {"redirect_url": redirect.get("url", ""), "client_secret": intent["client_secret"]}
            return Outcome(result=Result.NEEDS_CARDHOLDER, reference=reference, action=action)
        case "processing":
            return Outcome(result=Result.PENDING, reference=reference)
        case "canceled":
            return Outcome(result=Result.FAILED_FOR_GOOD, reference=reference, code="hold_ended")
    return Outcome(result=Result.UNKNOWN, reference=reference, detail=intent["status"])


def hold(intent: Json) -> Hold:
    currency, status = intent["currency"].upper(), intent.get("status")
    return Hold(
        currency=currency,
        captured=UNITS.to_iso(intent.get("amount_received", 0), currency),
        authorized=UNITS.to_iso(intent.get("amount", 0), currency),
        ended=status in ("succeeded", "canceled"),
        cancelled=status == "canceled" and not has_lapsed(intent),
    )


def has_lapsed(intent: Json) -> bool:
    return intent.get("cancellation_reason") in ("expired", "automatic")


def change_to_hold(call: Call, intent: Json) -> Outcome:
    """These changes have no ID, so the intent's totals are the proof. A payment has one call at a time."""
    totals = hold(intent)
    done = Outcome(result=Result.SUCCEEDED, hold=totals)
    refused = Outcome(result=Result.FAILED_FOR_GOOD, code="already_captured", hold=totals)
    if call.kind is Kind.CANCEL:
        if not totals.ended:
            return NOT_FOUND if intent["status"] == "processing" else ABSENT
        return done if totals.captured == call.captured_before else refused
    is_capture = call.kind is Kind.CAPTURE
    growth = totals.captured - call.captured_before if is_capture else totals.authorized - call.authorized_before
    if growth == call.amount:
        return done
    if totals.ended and growth == 0:
        return replace(refused, code="hold_ended")
    if totals.ended and is_capture:  # Someone captured at the dashboard. The rest of the total is booked as theirs.
        closed_it = (intent.get("metadata") or {}).get(CLOSED_BY) == call.key
        return done if growth > call.amount and (closed_it or not call.final) else refused
    return ABSENT if (growth, intent["status"]) == (0, "requires_capture") else NOT_FOUND


def refund(stripe_refund: Json) -> Outcome:
    reference, status = stripe_refund["id"], stripe_refund["status"]
    if status in ("failed", "canceled"):
        detail = stripe_refund.get("failure_reason") or status
        return Outcome(result=Result.FAILED_FOR_GOOD, reference=reference, code="refund_failed", detail=detail)
    result = Result.SUCCEEDED if status == "succeeded" else Result.PENDING
    return Outcome(result=result, reference=reference, method=read_refund_reference(stripe_refund))


def payout(transfer: Json) -> Outcome:
    if transfer.get("reversed"):
        return Outcome(result=Result.FAILED_FOR_GOOD, reference=transfer["id"], code="payout_returned")
    return Outcome(result=Result.SUCCEEDED, reference=transfer["id"])
