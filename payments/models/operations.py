from datetime import datetime
from operator import attrgetter
from typing import Any

from django.db import models
from django.db.models import Q
from django_fsm import FSMField, transition

from core import clock
from core.db.records import InSubledger, Record, Sibling, append_only, due_index, folded
from core.db.transaction import Transaction
from payments.models.merchants import ProviderName, merchant_link
from payments.models.payments import Payment
from payments.providers.base import UNNAMED, Kind


class OperationStatus(models.TextChoices):
    QUEUED = "queued"  # The provider has certainly not acted on it.
    UNKNOWN = "unknown"  # From just before it is sent, until an answer is recorded.
    PENDING = "pending"
    NEEDS_CARDHOLDER = "needs_cardholder"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class Attention(models.TextChoices):
    """Why a person has to look at an operation."""

    NO_OUTCOME = "no_outcome", "The provider has given no outcome. Find it there, and resolve it here."
    CANCEL_REFUSED = "cancel_refused", "The provider refused to cancel this. Find it there, and resolve it here."
    LATE_SUCCESS = "late_success", "It succeeded after it had failed. The money is booked."
    REFUND_OWED = "refund_owed", "The refund failed, so the customer is still owed this amount."
    CREDITS_RETURNED = "credits_returned", "The refund failed, and the player has the credits back."
    OVER_REFUNDED = "over_refunded", "A capture failed after it was refunded."
    UNSUPPORTED = "unsupported", "Our account at the provider cannot take this card or currency. Have it enabled there."


S = OperationStatus
OPEN = [S.QUEUED, S.UNKNOWN, S.PENDING, S.NEEDS_CARDHOLDER]


class Operation(Record):
    """One thing asked of a provider. Its ID is its idempotency key there. A payout has no payment."""

    Status = OperationStatus

    payment = Sibling(Payment, models.PROTECT, null=True, related_name="operations", db_index=False)
    position = models.IntegerField(default=0, help_text="Its turn among the payment's operations.")
    merchant = merchant_link("operations")
    kind = models.TextField(choices=[(kind.value, kind.title()) for kind in Kind])
    provider = models.TextField(choices=ProviderName)
    amount = models.BigIntegerField()
    returned = models.BigIntegerField(default=0, help_text="What came back of a payout whose rest stays paid.")
    currency = models.TextField()
    final = models.BooleanField(default=False)
    reason = models.TextField(default="")
    payout_account = models.TextField(default="", help_text="The merchant's, when the payout was asked for.")
    dispute = models.UUIDField(null=True, help_text="The one that it answers.")
    external = models.BooleanField(default=False, help_text="Made at the provider's own dashboard.")

    status = FSMField(choices=S, default=S.QUEUED, protected=True)
    call = models.JSONField(null=True, help_text="The exact request, fixed before it is first sent.")
    tries = models.IntegerField(default=0)
    first_sent_at = models.DateTimeField(null=True)
    lease_until = models.DateTimeField(null=True)
    run_at = models.DateTimeField(null=True, help_text="Empty once it ends, or while it waits its turn.")

    provider_reference = models.TextField(default="")
    bank_reference = models.TextField(default="", help_text="By which the customer's bank can trace a refund.")
    failure_code = models.TextField(default="")
    retry_at = models.DateTimeField(null=True, help_text="If it failed for now, the earliest new attempt.")
    reported_at = models.DateTimeField(null=True, help_text="The provider's time of its latest word on this.")
    ended_at = models.DateTimeField(null=True)
    attention = models.TextField(default="", choices=Attention)

    class Meta:
        indexes = [
            due_index("operation_due", "run_at"),
            models.Index(name="operation_payment", fields=["subledger", "payment"]),
            models.Index(name="operation_reference", fields=["provider_reference"]),
            models.Index(folded("provider_reference"), name="operation_search"),
            models.Index(
                name="operation_rare_kind", fields=["kind", "created_at"], condition=Q(kind__in=["refund", "payout"])
            ),
            models.Index(name="operation_time", fields=["created_at", "id"]),
            models.Index(name="operation_payout", fields=["merchant", "created_at"], condition=Q(kind="payout")),
            models.Index(
                name="operation_waiting", fields=["created_at"], condition=Q(status__in=["queued", "pending"])
            ),
            models.Index(name="payout_failed", fields=["created_at"], condition=Q(kind="payout", status="failed")),
            models.Index(name="operation_attention", fields=["created_at"], condition=~Q(attention="")),
        ]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def processing(self) -> bool:
        return self.status in (S.QUEUED, S.UNKNOWN)

    @property
    def is_named(self) -> bool:
        return self.provider_reference != "" and not self.provider_reference.startswith(UNNAMED)

    @classmethod
    def of(cls, tx: Transaction, payment: Payment, **equal: Any) -> list["Operation"]:
        """In order."""
        return sorted(tx.filter(cls, payment.subledger, payment_id=payment.id, **equal), key=attrgetter("position"))

    @transition(status, S.QUEUED, S.UNKNOWN)
    def send(self, now: datetime) -> None:
        self.first_sent_at = now

    @transition(status, [S.UNKNOWN, S.PENDING], S.QUEUED)
    def requeue(self) -> None:
        self.first_sent_at, self.attention = None, ""

    @transition(status, [S.UNKNOWN, S.NEEDS_CARDHOLDER], S.PENDING)
    def await_provider(self) -> None:
        pass

    @transition(status, [S.UNKNOWN, S.PENDING], S.NEEDS_CARDHOLDER)
    def await_cardholder(self) -> None:
        pass

    @transition(status, [*OPEN, S.FAILED], S.SUCCEEDED)
    def succeed(self) -> None:
        self._end("")

    @transition(status, [*OPEN, S.SUCCEEDED], S.FAILED)
    def fail(self, code: str) -> None:
        self._end(code)

    def _end(self, failure_code: str) -> None:
        self.failure_code, self.attention, self.ended_at = failure_code, "", clock.now()
        self.run_at = self.lease_until = self.retry_at = None


class Step(InSubledger):
    """One line in the history of a payment or a payout."""

    subject = models.UUIDField()
    operation = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=clock.now)
    type = models.TextField()
    amount = models.BigIntegerField()
    provider_reference = models.TextField(default="")
    detail = models.TextField(default="")

    class Meta:
        indexes = [models.Index(name="step_subject", fields=["subledger", "subject"])]
        triggers = [append_only()]


class LostCall(Record):
    """An operation that a provider's report holds and a restored backup lacks. It was sent after `created_at`."""


class ProviderPause(models.Model):
    """While this row exists nothing is sent to the provider. Work waits, and webhooks still come in."""

    provider = models.CharField(primary_key=True, max_length=20, choices=ProviderName)
    reason = models.CharField(max_length=200)
    after_restore = models.BooleanField(
        default=False, editable=False, help_text="What seems unsent may have been sent since the backup."
    )
    created_at = models.DateTimeField(default=clock.now, editable=False)

    def __str__(self) -> str:
        return self.provider
