from uuid import UUID

from django.db import models
from django.db.models import F, Q
from django_fsm import GET_STATE, FSMField, transition

from core.db.records import Record, due_index, folded
from core.ids import derived_id, subledger_of
from ledger.chart import Account, Code
from payments.models.merchants import AgreedTerms, ProviderName, merchant_link


class PaymentStatus(models.TextChoices):
    PROCESSING = "processing"
    REQUIRES_ACTION = "requires_action"
    AUTHORIZED = "authorized"
    CAPTURED = "captured"
    DECLINED = "declined"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    FAILED = "failed"


S = PaymentStatus
UNANSWERED = [S.PROCESSING, S.REQUIRES_ACTION]
ENDED_UNPAID = [S.DECLINED, S.CANCELLED, S.EXPIRED, S.FAILED]
GIVEN_UP = [*ENDED_UNPAID, S.BLOCKED]


def authorization_id_of(payment_id: UUID) -> UUID:
    return derived_id(subledger_of(payment_id), payment_id, "authorize")


class Payment(Record, AgreedTerms):
    Status = PaymentStatus

    class Product(models.TextChoices):
        CARD = "card"
        PLAN = "plan"
        WALLET = "wallet"

    class Screening(models.TextChoices):
        """When the risk rules judge a card whose fingerprint we have yet to learn."""

        BEFORE_SENDING = "before_sending"  # Where the provider can be asked, and otherwise on its reply.
        ON_REPLY = "on_reply"

    merchant = merchant_link("payments")
    product = models.TextField(choices=Product)
    owner = models.UUIDField(null=True, help_text="The plan's charge or the purchase that it pays for.")
    reference = models.TextField()
    amount = models.BigIntegerField()
    currency = models.TextField()
    provider = models.TextField(choices=ProviderName)
    token = models.TextField()
    customer = models.TextField()
    automatic = models.BooleanField()
    cardholder_present = models.BooleanField()

    status = FSMField(choices=S, default=S.PROCESSING, protected=True)
    version = models.IntegerField(default=0)
    failure_code = models.TextField(default="")
    action = models.JSONField(null=True)
    provider_reference = models.TextField(default="")
    charge_reference = models.TextField(default="")
    multicapture = models.BooleanField(default=False)
    incremental = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True, help_text="While a hold or an authentication is open, its end.")
    held_until = models.DateTimeField(null=True, help_text="When the provider lets the hold go. Kept after it closes.")
    abandoned = models.BooleanField(default=False, help_text="Cancelled while processing, so a success is undone.")

    method = models.JSONField(null=True, help_text="What the provider has told of the card.")
    fingerprint = models.TextField(default="")
    screening = models.TextField(default="", choices=Screening)
    barred_cards = models.JSONField(null=True, help_text="Fingerprints that its product refuses, with each one's code.")
    rejected_by = models.TextField(default="", help_text="The rule that objected once the fingerprint was known.")

    authorized = models.BigIntegerField(default=0)
    captured = models.BigIntegerField(default=0)
    remaining = models.BigIntegerField(default=0)
    released = models.BigIntegerField(default=0)
    refunded = models.BigIntegerField(default=0)
    over_refunded = models.BigIntegerField(default=0, help_text="Refunded from a capture that then failed.")
    disputed = models.BigIntegerField(default=0)

    unsettled = models.BigIntegerField(default=0, help_text="Its share of the merchant's pending funds.")
    settled = models.BigIntegerField(default=0, help_text="Before the fee.")
    fee = models.BigIntegerField(default=0)
    drawn = models.BigIntegerField(default=0, help_text="Taken from the merchant's settled funds.")
    settle_at = models.DateTimeField(null=True)

    prefetched_by = ("token", "customer")

    class Meta:
        indexes = [
            due_index("payment_expiry_due", "expires_at"),
            due_index("payment_settlement_due", "settle_at"),
            models.Index(name="payment_owner", fields=["subledger", "owner"]),
            models.Index(name="payment_time", fields=["created_at", "id"]),
            models.Index(name="payment_merchant", fields=["merchant", "created_at"]),
            models.Index(name="payment_card", fields=["token", "created_at"]),
            models.Index(
                name="payment_fingerprint", fields=["fingerprint", "created_at"], condition=~Q(fingerprint="")
            ),
            models.Index(folded("reference"), name="payment_search"),  # The text itself may be too long for an index.
            models.Index(folded("charge_reference"), name="payment_charge_search"),
            models.Index(name="payment_expired", fields=["created_at"], condition=Q(status="expired")),
            models.Index(name="payment_failed", fields=["created_at"], condition=~Q(failure_code="")),
        ]
        constraints = [
            models.CheckConstraint(
                name="hold_adds_up",
                condition=Q(authorized=F("captured") + F("remaining") + F("released"), remaining__gte=0)
                & Q(released__gte=0, unsettled__gte=0),
            ),
            models.CheckConstraint(
                name="refunds_within_capture", condition=Q(refunded__gte=0, refunded__lte=F("captured"))
            ),
        ]

    def at_provider(self, code: Code) -> Account:
        return Account(self.subledger, code, self.provider)

    def of_merchant(self, code: Code) -> Account:
        return Account(self.subledger, code, self.merchant_id)

    @property
    def authorization_id(self) -> UUID:
        return authorization_id_of(self.id)

    @property
    def processing(self) -> bool:
        return self.status == S.PROCESSING

    @property
    def is_paid(self) -> bool:
        """What was taken from a rejected card is on its way back, and pays for nothing."""
        return self.captured > 0 and not self.rejected_by

    @property
    def all_refunds(self) -> int:
        return self.refunded + self.over_refunded

    @property
    def refundable(self) -> int:
        return max(self.captured - self.refunded - self.disputed, 0)

    @property
    def refunds_return_fee(self) -> bool:
        return bool(self.fee_bps or self.fixed_fee) and not self.keep_fee_on_refund

    def count_refund(self, change: int) -> None:
        total = self.all_refunds + change
        self.refunded = min(total, self.captured)
        self.over_refunded = total - self.refunded

    def _unless_rejected(self, status: PaymentStatus) -> PaymentStatus:
        return S.BLOCKED if self.rejected_by else status

    @transition(status, S.PROCESSING, S.BLOCKED)
    def block(self, code: str) -> None:
        self.failure_code = code

    @transition(status, S.PROCESSING, S.REQUIRES_ACTION)
    def ask_cardholder(self, action: object) -> None:
        self.action = action

    @transition(status, UNANSWERED, GET_STATE(lambda self, code, ending: self._unless_rejected(ending), GIVEN_UP))
    def decline(self, code: str, ending: PaymentStatus) -> None:
        self.failure_code, self.action, self.expires_at = code, None, None

    # A success can still arrive after a failure.
    @transition(
        status,
        [*UNANSWERED, *GIVEN_UP],
        GET_STATE(lambda self: self._unless_rejected(S.AUTHORIZED), [S.AUTHORIZED, S.BLOCKED]),
    )
    def authorize(self) -> None:
        self.failure_code, self.action = self.rejected_by, None

    @transition(
        status,
        [S.AUTHORIZED, S.CAPTURED, *GIVEN_UP],
        GET_STATE(
            lambda self, ending: self._unless_rejected(S.CAPTURED if self.captured else ending), [S.CAPTURED, *GIVEN_UP]
        ),
    )
    def close(self, ending: PaymentStatus) -> None:
        """Nothing remains of the hold. The payment ends as `ending` unless something is captured."""
        self.expires_at = None

    @transition(status, [S.AUTHORIZED, S.CAPTURED, S.FAILED], S.AUTHORIZED)
    def reopen(self) -> None:
        self.expires_at = self.held_until
