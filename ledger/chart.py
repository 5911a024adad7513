"""The chart of accounts. A credit is positive and a debit negative, so what we owe is positive."""

from typing import NamedTuple

from django.db import models


class Code(models.TextChoices):
    # With a provider as the party.
    AUTHORIZED = "authorized", "Holds on cards, not yet captured"
    CLEARING = "clearing", "Moved at the provider, and in no settlement report yet"
    REFUNDS_DUE = "refunds_due", "Refunds that the provider has yet to confirm"
    PAYOUTS_DUE = "payouts_due", "Payouts that the provider has yet to confirm"
    # With a merchant as the party.
    HELD = "held", "Authorized for the merchant"
    PENDING = "pending", "Captured for the merchant, not yet settled"
    AVAILABLE = "available", "Settled, and free to pay out"
    DEBT = "debt", "What the merchant owes"
    PLATFORM_FEES = "platform_fees", "Fees earned from the merchant"
    # In a player's subledger, in credits.
    PAID = "paid", "Paid credits in wallets"
    FREE = "free", "Free credits in wallets"
    PARKED = "parked", "Credits set aside for a card refund"
    OWED = "owed", "Credits that players owe"
    SOLD = "sold", "Credits sold"
    GRANTED = "granted", "Credits given away"
    SPENT = "spent", "Credits spent"
    EXPIRED = "expired", "Credits expired"
    TAKEN_BACK = "taken_back", "Credits taken back when the money went back"
    # In a player's subledger, in the money that the paid credits were sold for.
    CREDIT_SALES = "credit_sales", "Paid for credits, less what went back"
    DEFERRED_REVENUE = "deferred_revenue", "Paid credits in wallets, at their price"
    CREDIT_REVENUE = "credit_revenue", "Paid credits spent, at their price"
    # Booked from the providers' settlement reports, with the provider as the party.
    PROVIDER_BALANCE = "provider_balance", "Settled by the provider, not yet paid to our bank"
    PROVIDER_FEES = "provider_fees", "Fees that the provider charged us"
    IN_TRANSIT = "in_transit", "Paid out by the provider, not yet seen at the bank"
    CONVERSION = "conversion", "Both sides of the provider's currency conversions"
    OTHER_APPLICATIONS = "other_applications", "What other applications moved on the same account"
    # The platform's own.
    BANK = "bank", "Our bank account"
    WRITE_OFFS = "write_offs", "Differences and debts written off"
    ADJUSTMENTS = "adjustments", "The other side of manual adjustments"
    TRANSIT = "transit", "Between two subledgers; always zero in total"


IN_CREDITS = (
    Code.PAID,
    Code.FREE,
    Code.PARKED,
    Code.OWED,
    Code.SOLD,
    Code.GRANTED,
    Code.SPENT,
    Code.EXPIRED,
    Code.TAKEN_BACK,
)
# A guarded account has a row with its balance, which the database keeps from crossing zero.
DEBTS = (Code.DEBT, Code.OWED)
GUARDED = (Code.AVAILABLE, Code.PAID, Code.FREE, Code.PARKED, *DEBTS)


class Account(NamedTuple):
    subledger: int
    code: Code
    party: str = ""
