"""A dispute is answered once, with evidence or by accepting it. An answer is an operation that moves no money."""

from collections.abc import Sequence
from uuid import UUID

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id
from core.refusals import Refused
from payments import history
from payments.models import Dispute, EvidenceFile, Operation, Payment
from payments.operations import queue
from payments.providers.base import DisputeNotice, DisputeStatus, EvidenceStatus, Kind, Outcome, Result
from payments.providers.disputes import Document, refused
from payments.refusals import PaymentRefusal
from payments.routing import connected

STATUS_AFTER: dict[str, EvidenceStatus] = {
    Kind.EVIDENCE: EvidenceStatus.SUBMITTED,
    Kind.ACCEPTANCE: EvidenceStatus.ACCEPTED,
}


def send_evidence(
    tx: Transaction, dispute: Dispute, operation_id: UUID, documents: Sequence[Document], text: str, defense_reason: str
) -> None:
    """`documents` come from `evidence.documents`. They are kept as they are sent."""
    _require_unanswered(dispute)
    if dispute.respond_by and dispute.respond_by <= clock.now():
        raise Refused(PaymentRefusal.DISPUTE_CLOSED, "The time to respond has run out.")
    dispute.evidence_text, dispute.defense_reason = text, defense_reason
    _queue(tx, dispute, operation_id, Kind.EVIDENCE)
    EvidenceFile.objects.bulk_create(
        EvidenceFile.of(
            dispute, derived_id(dispute.subledger, operation_id, position), document, operation_id, position
        )
        for position, document in enumerate(documents)
    )


def accept(tx: Transaction, dispute: Dispute, operation_id: UUID) -> None:
    """The loss is booked when the provider reports it, as any other is."""
    _require_unanswered(dispute)
    _queue(tx, dispute, operation_id, Kind.ACCEPTANCE)


def _require_unanswered(dispute: Dispute) -> None:
    if dispute.evidence_status not in (EvidenceStatus.NONE, EvidenceStatus.FAILED):
        raise Refused(PaymentRefusal.DISPUTE_ANSWERED, f"Its `evidence_status` is {dispute.evidence_status}.")
    if dispute.is_decided:
        raise Refused(PaymentRefusal.DISPUTE_CLOSED, f"The dispute is {dispute.status}.")


def _queue(tx: Transaction, dispute: Dispute, operation_id: UUID, kind: Kind) -> None:
    payment = tx.get(Payment, dispute.payment_id)
    connected(payment.provider, "dispute")
    operation = queue.add(tx, payment, operation_id, kind, dispute.amount, dispute=dispute.id)
    queue.start(tx, operation)
    dispute.mark(EvidenceStatus.SENDING)
    _announce(tx, dispute, operation, "requested")


def record(tx: Transaction, operation: Operation, outcome: Outcome, *, reversal: bool = False) -> None:
    """As `outcomes.record`, for an answer."""
    dispute = tx.get(Dispute, operation.dispute)
    if outcome.result is Result.SUCCEEDED and operation.status != Operation.Status.SUCCEEDED:
        operation.succeed()
        dispute.mark(STATUS_AFTER[operation.kind])
    elif outcome.result is Result.FAILED_FOR_GOOD and (operation.is_open or reversal):
        operation.fail(outcome.code)
        if dispute.evidence_status == EvidenceStatus.SENDING or reversal:
            dispute.mark(EvidenceStatus.FAILED, outcome.detail)
    else:
        return
    _announce(tx, dispute, operation, operation.status, outcome.detail)


def _announce(tx: Transaction, dispute: Dispute, operation: Operation, step: str, detail: str = "") -> None:
    payment = tx.get(Payment, dispute.payment_id)
    history.note_operation(tx, payment, operation, f"{operation.kind}.{step}", detail, dispute=dispute.facts())


def follow(tx: Transaction, dispute: Dispute, notice: DisputeNotice, *, has_escalated: bool) -> None:
    """Takes the provider's word on the answer, whose reply we may lack, or which someone gave at its dashboard."""
    # A provider's times are whole seconds.
    is_newer = not dispute.answered_at or notice.occurred_at >= dispute.answered_at.replace(microsecond=0)
    told = notice.evidence_status if is_newer else None
    is_answered, falls_due = told in STATUS_AFTER.values(), has_escalated and told == EvidenceStatus.NONE
    for operation in Operation.of(tx, tx.get(Payment, dispute.payment_id), dispute=dispute.id, ended_at=None):
        is_given_up = (operation.kind, dispute.status) == (Kind.ACCEPTANCE, DisputeStatus.LOST)
        if operation.first_sent_at and (told == STATUS_AFTER[operation.kind] or is_given_up):
            record(tx, operation, Outcome(result=Result.SUCCEEDED))
        elif is_answered or dispute.is_decided:
            record(tx, operation, refused("The dispute was answered or decided first.", "dispute_closed"))
    if told and is_answered and dispute.evidence_status in (EvidenceStatus.NONE, EvidenceStatus.FAILED):
        dispute.mark(told)
    elif falls_due and dispute.evidence_status == EvidenceStatus.SUBMITTED:
        dispute.mark(EvidenceStatus.NONE)  # An inquiry was answered, and its chargeback needs an answer of its own.
    if is_answered or falls_due:
        dispute.answered_at = notice.occurred_at  # By the provider's time, since its webhooks may come in any order.
