"""Everything that the simulator remembers. Amounts are in ISO 4217 minor units."""

from datetime import datetime
from typing import Literal

from msgspec import Struct


class Record(Struct, kw_only=True, omit_defaults=True, tag=True):
    id: str


class Money(Record, kw_only=True):
    provider: str
    token: str  # The card, or the payout account.
    key: str  # The caller's own reference.
    amount: int
    currency: str
    created_at: datetime


PaymentStatus = Literal[
    "pending", "needs_action", "declined", "held", "captured", "cancelled", "expired", "saved", "unconfirmed"
]


class Payment(Money, kw_only=True):
    status: PaymentStatus = "pending"
    manual: bool = False
    multicapture: bool = False
    incremental: bool = False
    customer: str = ""
    metadata: dict[str, str] = {}
    decline: str = ""
    shortfall: int = 0  # What a partial authorization left out of `amount`.
    captured: int = 0
    refunded: int = 0
    refund_ids: list[str] = []
    open_disputes: int = 0
    expires_at: datetime | None = None


ChangeKind = Literal["increment", "capture", "cancel", "refund"]


class Change(Money, kw_only=True):
    """A refused change never happened. A failed or reversed one happened, and was undone."""

    kind: ChangeKind
    payment_id: str
    status: Literal["pending", "succeeded", "refused", "failed", "reversed"] = "succeeded"
    refusal: str = ""
    automatic: bool = False  # The capture that came with its authorization.
    by_key: bool = False  # The caller named the payment by its own reference.
    reversal: bool = False  # Asked for as "cancel or refund", whichever the payment's state allows.
    metadata: dict[str, str] = {}


DisputeStatus = Literal["inquiry", "open", "won", "lost", "expired"]
# Steps of which Adyen tells, and at which the simulator moves no money.
DisputeStage = Literal[
    "NOTIFICATION_OF_CHARGEBACK",
    "INFORMATION_SUPPLIED",
    "PREARBITRATION_OPEN",
    "PREARBITRATION_DECLINED",
    "PREARBITRATION_WON",
    "PREARBITRATION_LOST",
    "SCHEME_ARBITRATION",
    "SCHEME_ARBITRATION_WON",
    "SCHEME_ARBITRATION_LOST",
]


class Upload(Record, kw_only=True):
    """A file of evidence. Its content is not kept."""

    kind: str
    size: int
    pages: int
    code: str = ""  # Adyen's type of document.


class Dispute(Money, kw_only=True):
    payment_id: str
    history: list[DisputeStatus] = []
    movement_ids: list[str] = []
    returned: int = 0  # What came back of a dispute that was partly won.
    stage: DisputeStage | None = None  # Its latest step, if that changed no status.
    evidence: dict[str, str] = {}
    documents: list[Upload] = []
    metadata: dict[str, str] = {}
    submissions: list[int] = []  # For each, how long `history` was. An inquiry's answer is none to its chargeback.
    accepted: bool = False

    @property
    def awaits_answer(self) -> bool:
        return self.history[-1] in ("inquiry", "open") and len(self.history) not in self.submissions


class Payout(Money, kw_only=True):
    status: Literal["booked", "refused", "failed", "returned"] = "booked"
    reversed: int = 0  # What has come back so far.
    unfunded: bool = False  # Adyen keeps a transfer that it refused for want of funds.
    category: Literal["", "bank", "internal"] = ""  # Of an Adyen transfer. One with none is in the settlement report.
    metadata: dict[str, str] = {}


INCOMING = ("capture", "refund_failed", "chargeback_reversed", "payout_returned")


class Movement(Money, kw_only=True):
    kind: str
    reference: str
    payment_reference: str = ""
    fee: int = 0

    @property
    def signed_amount(self) -> int:
        """As the platform's balance at the provider sees it."""
        return self.amount if self.kind in INCOMING else -self.amount


class Card(Record, kw_only=True):
    attempts: int = 0


class SavedCard(Record, kw_only=True):
    provider: str
    customer: str = ""
    spent: bool = False  # Stripe charges a card that is attached to nobody only once.


class StoredReply(Record, kw_only=True):
    request_digest: str
    status: int
    body: str
    expires_at: datetime


class DroppedKey(Record, kw_only=True):
    """An idempotency key whose one connection has been dropped."""


class Timer(Record, kw_only=True):
    action: str
    subject_id: str
    due_at: datetime


class Webhook(Record, kw_only=True):
    provider: str
    subject_id: str  # Webhooks about one payment or payout go one after another.
    body: str
    due_at: datetime
    attempts: int = 0


class Account(Record, kw_only=True):
    """What the platform's account at the provider of this ID allows. By default, everything."""

    plain: bool = False  # It has none of the features that the provider turns on only on request.
    currencies: list[str] = []  # Those that it settles in, and so can pay out. Empty for all.
    balance: int | None = None  # If given, a payout needs funds: this much in each currency, plus what has moved.
    api_version: str = ""  # Of Stripe's webhook endpoint. Empty for the one that the SDK speaks.
    webhook_events: list[str] | None = None  # If given, the only types that are sent.
    report_delay_hours: int = 12  # Stripe's, until a day's data is available.
    reports_from: datetime | None = None  # Stripe has no data from before this.
    failing_reports: list[str] = []  # Stripe's report types whose runs fail.
    unreadable_reports: list[str] = []  # Those that come with a damaged line.


class BankSchedule(Record, kw_only=True):
    """The provider of this ID pays each day's money to the platform's bank."""

    since: datetime


class ReportRun(Record, kw_only=True):
    report_type: str
    columns: list[str]
    starts_at: datetime
    ends_at: datetime


class DailyReport(Record, kw_only=True):
    """A file of this name is ready. Only its webhook is kept."""

    provider: str


class Deletion(Record, kw_only=True):
    table: str


Subject = Payment | Change | Dispute | Payout | DailyReport
Setting = Account | BankSchedule | SavedCard
AnyRecord = (
    Subject | Setting | Movement | Card | StoredReply | DroppedKey | Timer | Webhook | ReportRun | Upload | Deletion
)
