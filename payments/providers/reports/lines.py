"""A settlement report's rows, in the same words for every provider."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from msgspec import Struct


class BadReport(Exception):
    """The file, or a part of it, cannot be read. The message says where and why."""


class LineKind(StrEnum):
    # What we asked for or were told of, named as its entry in the ledger is.
    CAPTURE = "capture"
    CAPTURE_FAILED = "capture_failed"
    REFUND = "refund"
    REFUND_FAILED = "refund_failed"
    CHARGEBACK = "chargeback"
    CHARGEBACK_REVERSED = "chargeback_reversed"
    PAYOUT = "payout"  # To a merchant.
    PAYOUT_FAILED = "payout_failed"
    # What only the report tells of.
    RELEASE = "release"  # The uncaptured rest of a hold, where the capture's row has the whole hold.
    FEE = "fee"
    RESERVE = "reserve"  # Held back or carried over, and still ours.
    BANK_PAYOUT = "bank_payout"  # To our bank, or back from it.
    UNKNOWN = "unknown"


class Scope(StrEnum):
    """Which of our movements a report should hold."""

    ALL = ""
    PAYMENTS = "payments"
    PAYOUTS = "payouts"


class Line(Struct, gc=False):
    """Amounts are in ISO 4217 minor units. All but the fee are positive for money that comes to us."""

    key: str  # The same in every report that holds this row.
    type: str  # The provider's own word for it.
    kind: str
    day: date
    batch: str  # The bank payout that it is part of, where the report says so.
    payment_reference: str
    reference: str
    our_key: str  # The operation's ID, where the provider echoes it.
    amount: int  # As the card paid it.
    currency: str
    fee: int
    net: int
    net_currency: str
    adds_up: bool


@dataclass(frozen=True)
class Layout:
    """Columns go by name. Where one has several names, `|` parts them and the first that is found counts."""

    provider: str
    title: str
    day: str
    amounts: tuple[str, ...]
    texts: tuple[str, ...]
    optional: frozenset[str]
    # Given the file's `Spelling` and our account's ID, returns what makes a `Line` of the day, the amounts and the
    # texts, in that order. That gives None for a row which does not change our balance.
    reader: Callable[[Any, str], Callable[..., Line | None]]
    scope: Scope = Scope.ALL

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.day, *self.amounts, *self.texts)
