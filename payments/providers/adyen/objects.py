"""What Adyen's messages say about a call. Replies, look-ups and webhooks are all read here."""

from datetime import UTC, datetime, timedelta
from typing import Any

from payments.providers.adyen.declines import decline
from payments.providers.amounts import Units
from payments.providers.base import UNNAMED, Call, Outcome, Result
from payments.providers.outcomes import BALANCE_INSUFFICIENT

Json = dict[str, Any]

UNITS = Units(CLP=2, CVE=0, IDR=0, ISK=2)
HOLD_LIFETIME = timedelta(days=7)  # Adyen reports no deadline. This is the usual one of the card networks.
WRONG_ACCOUNT = "Adyen pays a transfer instrument only from its owner's account. Use the merchant's balance account."


def is_transfer_instrument(account: str) -> bool:
    return account.startswith("SE")


def approval(reference: str, *, held_since: datetime | None, multicapture: bool) -> Outcome:
    if held_since is None:
        return Outcome(result=Result.SUCCEEDED, reference=reference)
    return Outcome(
        result=Result.SUCCEEDED,
        reference=reference,
        expires_at=held_since + HOLD_LIFETIME,
        multicapture=multicapture,
        incremental=True,
    )


def authorization(call: Call, reply: Json, *, multicapture: bool) -> Outcome:
    reference = reply.get("pspReference", "")
    match reply["resultCode"]:
        case "Authorised":
            held_since = None if call.capture else call.created_at
            return approval(reply["pspReference"], held_since=held_since, multicapture=multicapture)
        case "Refused" | "Error":
            return decline(
                number=reply.get("refusalReasonCode", ""),
                text=reply.get("refusalReason", ""),
                additional_data=reply.get("additionalData", {}),
                reference=reference,
            )
        case "Cancelled":
            return Outcome(result=Result.FAILED_FOR_GOOD, reference=reference, code="declined", detail="Cancelled")
        case "RedirectShopper" | "IdentifyShopper" | "ChallengeShopper":
            action = {"redirect_url": reply["action"].get("url", ""), "adyen_action": reply["action"]}
            reference = reference or UNNAMED + call.key
            return Outcome(result=Result.NEEDS_CARDHOLDER, reference=reference, action=action)
        case "Pending" | "Received":
            return Outcome(result=Result.PENDING, reference=reference)
        case "PartiallyAuthorised":
            return partly_authorized(reference)
    return Outcome(result=Result.UNKNOWN, reference=reference, detail=reply["resultCode"])


def partly_authorized(reference: str) -> Outcome:
    """Some money is held or taken, so this is neither a success nor safe to try again: it stays open."""
    return Outcome(result=Result.UNKNOWN, reference=reference, code="partially_authorized")


def lacked_funds(transfer: Json) -> bool:
    return (transfer["status"], transfer.get("reason")) == ("refused", "notEnoughBalance")


def payout(transfer: Json) -> Outcome:
    reference, status = transfer["id"], transfer["status"]
    if lacked_funds(transfer):
        return Outcome(result=Result.KEY_REFUSED, code=BALANCE_INSUFFICIENT, detail=transfer["reason"])
    if status in ("refused", "rejected", "cancelled", "error"):
        code = "refused"
    elif status in ("failed", "returned"):
        code = "payout_returned"
    else:
        return Outcome(result=Result.SUCCEEDED if status == "booked" else Result.PENDING, reference=reference)
    detail = transfer.get("reason") or status
    return Outcome(result=Result.FAILED_FOR_GOOD, reference=reference, code=code, detail=detail)


def query_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"  # The SDK would not escape the + of an offset.
