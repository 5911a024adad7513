"""The system's codes in the words that an agent can read out."""

from payments.models import Payment
from payments.providers.base import NEVER_RETRY

DECLINES = {
    "declined": "the bank gave no reason",
    "expired_card": "card expired",
    "invalid_card": "card not valid",
    "limit_exceeded": "over the card's limit",
    "try_again_later": "the bank asked to try later",
    "authentication_required": "the bank wants the cardholder to confirm",
    "lost_or_stolen": "card reported lost or stolen",
    "fraud": "suspected fraud",
    "revoked": "the cardholder withdrew consent",
    "not_sent": "it could not be sent to the provider in time",
    "unsupported": "our account at the provider cannot take this card or currency",
    "balance_insufficient": "our balance at the provider does not cover it",
    "unsupported_currency": "our account at the provider holds no balance in this currency, so it cannot pay it out",
    "amount_cap": "over the largest amount allowed",
    "velocity": "too many payments on this card",
    "blocked_card": "the card is on the block list",
}
NEUTRAL = "Tell the customer only: “Your bank declined this payment. Please use another card.”"


def decline(code: str) -> str:
    reason = f"{DECLINES.get(code, code.replace('_', ' '))}."
    return f"{reason} {NEUTRAL}" if code in (*NEVER_RETRY, "blocked_card", "velocity") else reason


def on_statement(payment: Payment) -> str:
    """What the cardholder's bank shows for a payment."""
    if payment.captured:
        back = "" if not payment.refunded else " and its refund" if not payment.refundable else " and a part refund"
        return f"A charge{back}"
    if payment.authorized:
        return "A hold, not a charge" if payment.remaining else "A released hold, not a charge"
    return "Not known yet" if payment.processing else "Nothing was charged"
