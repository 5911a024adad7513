"""What Quittance asks of a card provider. Every amount here is in ISO 4217 minor units."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from payments.providers.accounts import Check, Needs
from payments.providers.methods import Method

if TYPE_CHECKING:
    from payments.providers.disputes import DisputeDesk

# Declines after which the card networks forbid another try, and whose reason the cardholder is not told.
NEVER_RETRY = ("lost_or_stolen", "fraud", "revoked")
# The platform's own account cannot take this card or currency. It says nothing against the card.
UNSUPPORTED = "unsupported"
# Begins a stand-in reference, for a payment that its provider names only once it is authenticated.
UNNAMED = "merchantReference:"
# Begins the key of a call that `check_providers` makes, and that has no record here.
REHEARSAL = "rehearsal-"


class Kind(StrEnum):
    AUTHORIZE = "authorize"
    INCREMENT = "increment"
    CAPTURE = "capture"
    CANCEL = "cancel"
    REFUND = "refund"
    PAYOUT = "payout"
    EVIDENCE = "evidence"
    ACCEPTANCE = "acceptance"


ANSWERS = (Kind.EVIDENCE, Kind.ACCEPTANCE)  # To a dispute. They move no money themselves.


class Feature(StrEnum):
    """What a hold can ask for, on an account that has it."""

    INCREMENTS = "increments"
    MULTICAPTURE = "multicapture"


class Call(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One request. It is stored before it is sent, and the same call always makes the same bytes."""

    kind: Kind
    key: str  # The operation's ID. It is our reference at the provider, and its first idempotency key.
    amount: int  # For an increment, what is added; for a cancel, what is released.
    currency: str
    created_at: datetime
    token: str = ""
    customer: str = ""
    capture: bool = False  # An authorization that captures at once.
    cardholder_present: bool = False
    payment_reference: str = ""  # The provider's ID of the payment that this call changes.
    authorized_before: int = 0
    captured_before: int = 0  # What the provider has confirmed so far.
    final: bool = False  # No capture follows this one.
    multicapture: bool = False  # The authorization allowed several captures.
    payout_account: str = ""
    dispute_reference: str = ""
    text: str = ""  # Of evidence, whose files are stored beside the call.
    defense_reason: str = ""
    without: tuple[Feature, ...] = ()  # What a hold does not ask for.
    save: bool = False  # The card will be charged again, with its holder absent.
    refusals: int = 0  # How many earlier keys ended in `Result.KEY_REFUSED`.

    @property
    def idempotency_key(self) -> str:
        return f"{self.key}-{self.refusals}" if self.refusals else self.key


class Result(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED_FOR_NOW = "failed_for_now"
    FAILED_FOR_GOOD = "failed_for_good"
    PENDING = "pending"
    NEEDS_CARDHOLDER = "needs_cardholder"
    UNKNOWN = "unknown"
    # A 401, 403 or 429: this sending did nothing, which says nothing about an earlier one.
    TURNED_AWAY = "turned_away"
    # The provider moved nothing, and would replay its refusal for this key. Under the next one the call may pass.
    KEY_REFUSED = "key_refused"
    # A consistent look-up shows that the call has moved nothing so far. A sending that is under way still may.
    ABSENT = "absent"


class Hold(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A hold's totals, from a provider whose captures have no IDs. Nothing else shows one that we did not ask for."""

    currency: str
    captured: int
    authorized: int = 0  # Zero where it is not given.
    ended: bool = False
    cancelled: bool = False  # It ended with nothing captured, and before its time.


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    result: Result
    reference: str = ""  # The provider's ID of what the call made: a payment, capture, refund or payout.
    charge_reference: str = ""  # A second ID by which reports name the payment, where there is one.
    code: str = ""  # Why it did not succeed, in the same words for every provider.
    detail: str = ""  # The provider's own code or message. Never a token or a secret.
    wait_seconds: int = 0  # The least that the provider or the card network asks us to wait.
    action: dict[str, Any] | None = None  # What the client needs to bring the cardholder through.
    expires_at: datetime | None = None  # When a hold lapses.
    multicapture: bool = False
    incremental: bool = False
    hold: Hold | None = None
    method: Method | None = None  # Of a capture or a refund, only its `acquirer_reference` is news.


class Notice(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    """One fact from a webhook or from a report's row."""

    id: str  # The same for a repeated delivery, and different for a later fact about the same thing.
    occurred_at: datetime
    payment_reference: str = ""
    key: str = ""  # Our reference, as the provider echoed it. It may be the payment's, or someone else's.
    marked: bool = False  # It carries the metadata that Quittance puts on what it makes.


class OperationNotice(Notice, frozen=True, kw_only=True):
    kind: Kind
    outcome: Outcome
    amount: int | None = None  # None where the provider's figure is not the call's amount.
    currency: str = ""
    new_total: int | None = None  # What a hold was adjusted to.
    reversal: bool = False  # A failure that undoes an earlier success. For a payout, `amount` is all that came back.
    by_amount: bool = False  # The reversal may not bear the reference of what it undoes.
    # A "refund" may only report that a hold was released. False suggests so, and None is where nothing tells.
    moves_money: bool | None = True


class HoldEnded(Notice, frozen=True, kw_only=True):
    """The provider released what was left of a hold, or an unfinished authentication.

    It has a `key` only if the payment was never authorized, and so may have no other name.
    """

    expired: bool


class HoldChanged(Notice, frozen=True, kw_only=True):
    hold: Hold


class DisputeStatus(StrEnum):
    """In the order in which they can follow each other within one second."""

    INQUIRY = "inquiry"  # A question, or the warning of a chargeback.
    OPEN = "open"  # Charged back, and not decided.
    WON = "won"  # The money is back, or was never taken.
    LOST = "lost"  # All or a part of the money stays withdrawn.


class EvidenceStatus(StrEnum):
    NONE = "none"
    SENDING = "sending"
    SUBMITTED = "submitted"
    ACCEPTED = "accepted"
    FAILED = "failed"


class DisputeNotice(Notice, frozen=True, kw_only=True):
    """A dispute as it stood at `occurred_at`, so that any one notice is enough to book it."""

    reference: str
    status: DisputeStatus
    amount: int
    currency: str
    # Each withdrawal so far and, as a negative amount, each return. The last is certain, and others may be inferred.
    movements: tuple[int, ...] = ()
    moves_money: bool = True  # With no movements given, whether the status says where the money is.
    fee: int = 0  # All of the dispute's fees so far, in `fee_currency`.
    fee_currency: str = ""
    reason: str = ""
    respond_by: datetime | None = None
    evidence_status: EvidenceStatus | None = None  # Where the provider says whether it has an answer.
    method: Method | None = None


class Unclear(Notice, frozen=True, kw_only=True):
    """What only a person can judge."""

    problem: str
    content: str = ""  # As the provider sent it, without its secrets.
    unreadable: bool = False  # Then nothing shows whose it is.


class ReportReady(Notice, frozen=True, kw_only=True):
    name: str  # For `fetch_report`. The webhook's own URL is never followed, since our key would go there.


AnyNotice = OperationNotice | HoldEnded | HoldChanged | DisputeNotice | ReportReady | Unclear


class Download(Struct, frozen=True, kw_only=True):
    """A settlement report as it comes from the provider."""

    name: str
    chunks: Iterator[bytes] | None  # None where there is no report, and only the cursor moves.
    cursor: str  # Where to go on from, once it is imported.


class CardCheck(Struct, frozen=True, kw_only=True):
    """Whether a card can be charged again and again. With no `problem`, nothing speaks against it."""

    answered: bool = True
    field: str = ""  # The one that is wrong: `token` or `customer`.
    problem: str = ""


UNANSWERED = CardCheck(answered=False)


class Scenario(Enum):
    """What a provider's own test card does."""

    APPROVED = auto()
    AVAILABLE_AT_ONCE = auto()  # Its money can be paid out with no delay.
    DECLINED = auto()
    DISPUTED = auto()


class BadSignature(Exception):
    """The webhook is not shown to come from the provider."""


class WrongReference(Exception):
    """The provider has nothing under this reference, or something other than the call. The message says which."""


class Provider(ABC):
    """An adapter holds no state of its own, and is shared between threads."""

    name: str
    key_lifetime: timedelta
    disputes: "DisputeDesk"
    # False where a hold that allows several captures outlives a final one, and so needs a cancel of its own.
    final_capture_releases: bool
    names_captures: bool  # Each capture has a reference of its own.
    states_dispute_fees: bool  # A dispute comes with its fee, which the merchant then bears.
    is_live: bool  # It moves real money.
    missing_features: tuple[Feature, ...] = ()  # By the settings, where asking for one would fail the hold.

    @abstractmethod
    def send(self, call: Call) -> Outcome:
        """Sends the call once, under its key. Whatever the network does is an outcome, not an exception."""

    @abstractmethod
    def look_up(self, call: Call, reference: str) -> Outcome:
        """Reads what became of a call, and moves nothing. Finding nothing is `UNKNOWN`, unless that is proof."""

    @abstractmethod
    def verify(self, call: Call, reference: str) -> Outcome:
        """As `look_up`, for a reference that a person gave. Raises `WrongReference` if it is not this call's."""

    @abstractmethod
    def read_webhook(self, body: bytes, headers: Mapping[str, str]) -> list[AnyNotice]:
        """Verifies a delivery and returns the facts in it that concern money. Only `BadSignature` refuses one."""

    @abstractmethod
    def fetch_reports(self, cursor: str, *, since: datetime, now: datetime) -> Iterator[Download]:
        """The settlement reports that are ready after `cursor`. With none, `since` is our first operation."""

    def describe_card(self, token: str) -> Method | None:
        """What the provider tells of a saved card without charging it, if anything. It never raises."""
        return None

    def fetch_report(self, name: str) -> Iterator[bytes]:
        """The report of a `ReportReady`, for an adapter that gives such notices."""
        raise NotImplementedError

    @abstractmethod
    def check_card(self, token: str, customer: str, currency: str) -> CardCheck:
        """Moves and holds nothing. An exception is as good as no answer."""

    @classmethod
    @abstractmethod
    def needs_customer(cls, token: str) -> bool:
        """Whether the token's form alone shows that it cannot be charged twice without its customer."""

    @abstractmethod
    def send_with_test_card(self, call: Call, scenario: Scenario) -> Outcome:
        """As `send`, for an authorization whose card the provider documents for its test accounts."""

    @abstractmethod
    def check_account(self, needs: Needs) -> Iterator[Check]:
        """Reads the account, and moves nothing. A call that fails is a `Check` too, and the others still run."""

    @classmethod
    @abstractmethod
    def minimum(cls, currency: str) -> int:
        """The least that one authorization may be for."""

    @classmethod
    @abstractmethod
    def unit(cls, currency: str) -> int:
        """Every amount must be a multiple of this, where the provider has fewer decimals than ISO."""

    @classmethod
    def step(cls, currency: str) -> int:
        """The multiple to round to where Quittance chooses an amount."""
        return cls.unit(currency)
