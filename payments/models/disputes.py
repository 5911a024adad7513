from typing import Self
from uuid import UUID

from django.db import models
from django.db.models import Q
from django_fsm import GET_STATE, FSMField, transition
from msgspec.structs import asdict

from core import clock
from core.db.records import Record, Sibling, folded
from payments.models.payments import Payment
from payments.providers.base import DisputeStatus, EvidenceStatus
from payments.providers.disputes import Document


class Dispute(Record):
    payment = Sibling(Payment, models.PROTECT, related_name="disputes", db_index=False)
    provider_reference = models.TextField(db_index=True)
    status = FSMField(
        choices=[(status.value, status.title()) for status in DisputeStatus], default="inquiry", protected=True
    )
    amount = models.BigIntegerField(default=0)
    movements = models.JSONField(default=list, help_text="Each withdrawal and, as a negative amount, each return.")
    withdrawn = models.BigIntegerField(default=0, help_text="The sum of the movements.")
    fee = models.BigIntegerField(default=0)
    fee_currency = models.TextField(default="")
    reason = models.TextField(default="")
    respond_by = models.DateTimeField(null=True)
    reported_at = models.DateTimeField()
    lapsed = models.BooleanField(
        default=False, help_text="It is won only in that an inquiry ended without a chargeback."
    )

    evidence_status = FSMField(
        choices=[(status.value, status.title()) for status in EvidenceStatus], default="none", protected=True
    )
    evidence_problem = models.TextField(default="", help_text="Why the last answer failed.")
    evidence_text = models.TextField(default="")
    defense_reason = models.TextField(default="")
    answered_at = models.DateTimeField(null=True, help_text="When an answer last took effect, or a new one fell due.")

    class Meta:
        indexes = [
            models.Index(name="dispute_payment", fields=["subledger", "payment"]),
            models.Index(name="dispute_time", fields=["created_at"]),
            models.Index(name="dispute_open", fields=["created_at"], condition=Q(status__in=["inquiry", "open"])),
            models.Index(folded("provider_reference"), name="dispute_search"),
        ]

    @property
    def is_decided(self) -> bool:
        return self.status in (DisputeStatus.WON, DisputeStatus.LOST)

    @property
    def awaits_answer(self) -> bool:
        return not self.is_decided and self.evidence_status in (EvidenceStatus.NONE, EvidenceStatus.FAILED)

    def facts(self) -> dict[str, object]:
        """As an event has them."""
        names = ("id", "status", "amount", "withdrawn", "fee", "reason", "respond_by", "evidence_status")
        return {name: getattr(self, name) for name in names}

    @transition(
        evidence_status,
        "*",
        GET_STATE(lambda _, status, *problem: status.value, [each.value for each in EvidenceStatus]),
    )
    def mark(self, status: EvidenceStatus, problem: str = "") -> None:
        self.evidence_problem = problem
        if status not in (EvidenceStatus.SENDING, EvidenceStatus.FAILED):
            self.answered_at = clock.now()

    # Neither a win nor a loss is final at the card networks.
    @transition(status, "*", GET_STATE(lambda _, status: status.value, [status.value for status in DisputeStatus]))
    def move_to(self, status: DisputeStatus) -> None:
        pass


class EvidenceFile(Record):
    """One file of an answer, as it was sent, or one that staff have added for the next."""

    # No constraint, since on Citus a migration cannot add one that leads to a sharded table.
    dispute = Sibling(Dispute, models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    operation = models.UUIDField(null=True, help_text="Empty for one that is yet to be sent.")
    position = models.SmallIntegerField()
    name = models.TextField()
    content_type = models.TextField()
    content = models.BinaryField()
    pages = models.IntegerField()

    is_written_in_bulk = False

    class Meta:
        indexes = [models.Index(name="evidence_file_dispute", fields=["subledger", "dispute"])]

    @classmethod
    def of(cls, dispute: Dispute, file_id: UUID, document: Document, operation_id: UUID | None, position: int) -> Self:
        place = {"subledger": dispute.subledger, "dispute": dispute, "operation": operation_id, "position": position}
        return cls(id=file_id, **place, **asdict(document))

    @classmethod
    def drafts(cls, dispute: Dispute) -> models.QuerySet[Self]:
        return cls.within(dispute.subledger).filter(dispute=dispute, operation=None).order_by("position")

    def document(self) -> Document:
        return Document(self.name, self.content_type, bytes(self.content), self.pages)
