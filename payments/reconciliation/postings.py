"""What report rows do to the ledger."""

from collections import Counter
from typing import NamedTuple
from uuid import UUID

from core.db.transaction import Transaction
from ledger.chart import Account, Code
from ledger.services import Move, post
from payments.providers.reports.lines import LineKind
from payments.reconciliation.models import subledger_for

Legs = Counter[tuple[Code, str]]  # By account and currency. A credit is positive.
SETTLED, RESOLVED, ARRIVED = "report_settled", "break_resolved", "bank_arrival"
# The rows that need nothing of ours to match, and the account that each is booked against.
SELF_BOOKING = {
    LineKind.FEE: Code.PROVIDER_FEES,
    LineKind.RESERVE: Code.PROVIDER_BALANCE,
    LineKind.BANK_PAYOUT: Code.IN_TRANSIT,
}


class Figures(NamedTuple):
    """Of one row, or the sums of alike rows."""

    kind: str
    currency: str
    net_currency: str
    fee_passed_on: bool
    amount: int
    fee: int
    net: int


def row_legs(row: Figures, counterpart: Code) -> Legs:
    """The row as the provider states it. `counterpart` gets the amount that the card paid."""
    legs = Legs()
    legs[Code.PROVIDER_BALANCE, row.net_currency] -= row.net
    legs[Code.CLEARING if row.fee_passed_on else Code.PROVIDER_FEES, row.net_currency] -= row.fee
    if row.currency == row.net_currency:
        legs[counterpart, row.currency] += row.net + row.fee
    else:
        legs[Code.CONVERSION, row.net_currency] += row.net + row.fee
        legs[Code.CONVERSION, row.currency] -= row.amount
        legs[counterpart, row.currency] += row.amount
    return legs


def other_applications_legs(row: Figures) -> Legs:
    """Its money shares our balance and our payouts to the bank, and its fees are its own."""
    return Legs(
        {(Code.PROVIDER_BALANCE, row.net_currency): -row.net, (Code.OTHER_APPLICATIONS, row.net_currency): row.net}
    )


def book(tx: Transaction, kind: str, cause: UUID, provider: str, legs: Legs) -> None:
    """One posting in each currency."""
    subledger = subledger_for(provider).id
    hub = Account(subledger, Code.TRANSIT)
    for currency in sorted({currency for _, currency in legs}):
        amounts = {code: amount for (code, of), amount in legs.items() if of == currency}
        if sum(amounts.values()):
            raise ValueError(f"The legs of {kind} do not balance in {currency}")
        moves = []
        for code, amount in amounts.items():
            move = Move(hub, Account(subledger, code, "" if code is Code.BANK else provider), abs(amount))
            moves.append(move if amount > 0 else move.reversed())
        post(tx, kind, cause, currency, *moves)
