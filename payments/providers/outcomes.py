"""The judgements that are the same for every provider."""

from collections.abc import Mapping

from core.money import display
from payments.providers.base import Call, Outcome, Result, WrongReference
from payments.providers.methods import Method

CONNECT_TIMEOUT_SECONDS = 3
READ_TIMEOUT_SECONDS = 20

# What reading JSON of an unexpected shape can raise.
UNREADABLE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

BALANCE_INSUFFICIENT = "balance_insufficient"  # The platform's balance at the provider does not cover a payout.
FEATURE_MISSING = "feature_missing"

NOT_FOUND = Outcome(result=Result.UNKNOWN, code="not_found")
ABSENT = Outcome(result=Result.ABSENT)
INEXACT_AMOUNT = Outcome(result=Result.FAILED_FOR_GOOD, code="invalid_amount")

# Mastercard's merchant advice codes, which both providers pass on.
_NEVER_AGAIN = {"01", "03", "21"}
_WAIT_HOURS = {"02": 0, "24": 1, "25": 24, "26": 48, "27": 96, "28": 144, "29": 192, "30": 240}


def declined(
    *, code: str, retry: bool, advice: str | None, detail: str, reference: str, method: Method | None = None
) -> Outcome:
    """The card network's advice outranks the reason, but no wait stands in for the cardholder."""
    if advice in _NEVER_AGAIN or code == "authentication_required":
        retry = False
    elif advice in _WAIT_HOURS:
        retry = True
    return Outcome(
        result=Result.FAILED_FOR_NOW if retry else Result.FAILED_FOR_GOOD,
        reference=reference,
        code=code,
        detail=detail,
        method=method,
        wait_seconds=_WAIT_HOURS.get(advice or "", 0) * 3600 if retry else 0,
    )


def unanswered(error: Exception) -> Outcome:
    """Only the class is kept, because an SDK's message can quote the request."""
    return Outcome(result=Result.UNKNOWN, code="no_answer", detail=type(error).__name__)


def inconclusive(status: int, headers: Mapping[str, str], provider_code: str | None) -> Outcome:
    """An HTTP error that does not show whether money moved under the key."""
    retry_after = headers.get("Retry-After", "")
    turned_away = {401: "unauthorized", 403: "unauthorized", 429: "rate_limited"}
    return Outcome(
        result=Result.TURNED_AWAY if status in turned_away else Result.UNKNOWN,
        code=turned_away.get(status, "provider_error"),
        detail=f"HTTP {status} {provider_code or ''}".strip(),
        wait_seconds=int(retry_after) if retry_after.isdecimal() else 0,
    )


def require_same(call: Call, *, amount: int, currency: str, key: str) -> None:
    """`key` is our reference on the provider's record. One that a person made there by hand has none."""
    if (amount, currency) != (call.amount, call.currency):
        raise WrongReference(f"it is for {display(amount, currency)}")
    if key not in ("", call.key):
        raise WrongReference("another call made it")
