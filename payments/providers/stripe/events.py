"""What each of Stripe's event types means here. One that is not decided goes to a person, if it is about us."""

from enum import Enum, auto


class Meaning(Enum):
    AUTHORIZED = auto()
    DECLINED = auto()
    INTENT_TOTALS = auto()
    LAST_CAPTURE = auto()
    HOLD_ENDED = auto()
    REFUND = auto()
    DISPUTE = auto()
    PAID_OUT = auto()
    PAYOUT_RETURNED = auto()
    NOTHING = auto()


# The families that can be about a payment or a payout of ours are decided type by type.
TYPES = {
    "charge.succeeded": Meaning.AUTHORIZED,  # Unlike the intent's own events, it says what the hold allows.
    "charge.captured": Meaning.LAST_CAPTURE,
    "charge.expired": Meaning.HOLD_ENDED,
    "charge.failed": Meaning.NOTHING,  # `payment_intent.payment_failed` has the reason.
    "charge.pending": Meaning.NOTHING,
    "charge.refunded": Meaning.NOTHING,  # Each refund has events of its own.
    "charge.updated": Meaning.NOTHING,
    "charge.refund.updated": Meaning.REFUND,
    "charge.dispute.created": Meaning.DISPUTE,
    "charge.dispute.updated": Meaning.DISPUTE,
    "charge.dispute.closed": Meaning.DISPUTE,
    "charge.dispute.funds_withdrawn": Meaning.DISPUTE,
    "charge.dispute.funds_reinstated": Meaning.DISPUTE,
    "payment_intent.amount_capturable_updated": Meaning.INTENT_TOTALS,
    "payment_intent.succeeded": Meaning.INTENT_TOTALS,
    "payment_intent.canceled": Meaning.HOLD_ENDED,
    "payment_intent.payment_failed": Meaning.DECLINED,
    "payment_intent.created": Meaning.NOTHING,
    "payment_intent.processing": Meaning.NOTHING,
    "payment_intent.requires_action": Meaning.NOTHING,
    "payment_intent.partially_funded": Meaning.NOTHING,  # Only for bank transfers.
    "refund.created": Meaning.REFUND,
    "refund.updated": Meaning.REFUND,
    "refund.failed": Meaning.REFUND,
    "transfer.created": Meaning.PAID_OUT,
    "transfer.reversed": Meaning.PAYOUT_RETURNED,
    "transfer.updated": Meaning.NOTHING,  # Its description or its metadata.
}
# What the endpoint must send. `charge.refund.updated` is deprecated, and repeats `refund.updated`.
SUBSCRIBED = [name for name in TYPES if TYPES[name] is not Meaning.NOTHING and name != "charge.refund.updated"]
_FAMILIES = {
    "the account's own money, which its reports bring": "balance balance_settings payout reserve topup",
    "settings and documents": "account apps capability file person reporting sigma test_helpers",
    "saved cards and their holders": "customer mandate payment_method setup_intent source",
    "warnings and checks, whose result has an event of its own": "radar review three_d_secure",
    "products that Quittance does not use": """
        application_fee billing billing_portal cash_balance checkout climate coupon credit_note
        customer_cash_balance_transaction entitlements financial_connections identity invoice invoice_payment
        invoiceitem issuing_authorization issuing_card issuing_cardholder issuing_dispute
        issuing_personalization_design issuing_token issuing_transaction payment_link plan price product
        promotion_code quote subscription_schedule tax tax_rate terminal treasury
    """,
}
# No event of these changes a payment or a payout of ours.
OTHER_FAMILIES = {family for families in _FAMILIES.values() for family in families.split()}


def meaning_of(event_type: str) -> Meaning | None:
    return Meaning.NOTHING if event_type.partition(".")[0] in OTHER_FAMILIES else TYPES.get(event_type)
