"""Books what was done at the provider without our asking."""

from contextlib import suppress
from datetime import datetime

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id
from payments import history
from payments.models import Operation, Payment
from payments.models.operations import OperationStatus as Status
from payments.models.payments import PaymentStatus
from payments.operations import outcomes, postings, queue
from payments.providers.base import Hold, Kind, Outcome, Result

SENT = (Status.UNKNOWN, Status.PENDING)
DONE = Outcome(result=Result.SUCCEEDED)


class Unmatched(Exception):
    """It does not fit what we know, or not yet."""


def require_authorized(payment: Payment, currency: str) -> None:
    if not payment.authorized:
        raise Unmatched(f"The payment is {payment.status}.")
    if currency != payment.currency:
        raise Unmatched(f"It is in {currency}, and the payment is in {payment.currency}.")


def add(
    tx: Transaction, payment: Payment, kind: Kind, amount: int, reference: str = "", *, final: bool = False
) -> Operation:
    """It is stored as failed, so that it counts only once it succeeds."""
    return queue.add(
        tx,
        payment,
        derived_id(payment.subledger, payment.id, "external", reference or len(Operation.of(tx, payment))),
        kind,
        amount,
        external=True,
        final=final,
        status=Status.FAILED,
        ended_at=clock.now(),
        provider_reference=reference,
    )


def _sent(tx: Transaction, payment: Payment, kind: Kind) -> list[Operation]:
    return [operation for operation in Operation.of(tx, payment, kind=kind) if operation.status in SENT]


def add_capture(tx: Transaction, payment: Payment, amount: int, reference: str = "", *, final: bool) -> Operation:
    """Captures of ours count from when they are asked for, so those that this one has made impossible fail first."""
    queued = Operation.of(tx, payment, kind=Kind.CAPTURE, status=Status.QUEUED)
    room = payment.remaining + payment.released
    if amount > room + sum(ours.amount for ours in queued) and _sent(tx, payment, Kind.CAPTURE):
        raise Unmatched("It leaves no room for a capture of ours, whose outcome we have yet to learn.")
    for ours in reversed(queued):
        if final or amount > room:
            outcomes.record(tx, tx.get(Operation, ours.id), outcomes.failure("already_captured"))
            room += ours.amount
    return add(tx, payment, Kind.CAPTURE, amount, reference, final=final)


def add_refund(tx: Transaction, payment: Payment, amount: int, reference: str) -> Operation:
    """No provider refunds more than it captured, so an earlier refund that this leaves no room for is bound to fail."""
    for queued in reversed(Operation.of(tx, payment, kind=Kind.REFUND, status=Status.QUEUED)):
        if payment.all_refunds + amount > payment.captured:
            outcomes.record(tx, queued, outcomes.failure("already_refunded"))
    is_excess = payment.all_refunds and payment.all_refunds + amount > payment.captured
    if is_excess and payment.product == Payment.Product.PLAN:  # It would charge its guest for the excess.
        raise Unmatched("It leaves no room for an earlier refund, whose failure we have yet to hear of.")
    return add(tx, payment, Kind.REFUND, amount, reference)


def confirmed_captures(tx: Transaction, payment: Payment) -> int:
    """A provider's total still includes a capture that failed later."""
    return sum(
        capture.amount
        for capture in Operation.of(tx, payment, kind=Kind.CAPTURE)
        if capture.status == Status.SUCCEEDED or capture.failure_code == outcomes.CAPTURE_FAILED
    )


def follow_totals(tx: Transaction, payment: Payment, hold: Hold) -> None:
    """Totals only grow, so an old or a repeated one changes nothing."""
    if payment.automatic or not (payment.authorized or hold.captured):
        return
    require_authorized(payment, hold.currency)
    extra, sent = hold.captured - confirmed_captures(tx, payment), _sent(tx, payment, Kind.CAPTURE)
    if extra > 0 and sent and extra != sent[0].amount:
        raise Unmatched("It may include a capture of ours, whose outcome we have yet to learn.")
    if hold.authorized > payment.authorized and not _sent(tx, payment, Kind.INCREMENT):
        outcomes.record(tx, add(tx, payment, Kind.INCREMENT, hold.authorized - payment.authorized), DONE)
    if extra > 0:
        # If ours has yet to arrive, and goes through as well, the total in its reply shows the other one.
        capture = sent[0] if sent else add_capture(tx, tx.get(Payment, payment.id), extra, final=hold.ended)
        outcomes.record(tx, capture, DONE)
    if hold.ended:
        end_hold(tx, tx.get(Payment, payment.id), PaymentStatus.CANCELLED if hold.cancelled else PaymentStatus.EXPIRED)


def follow_reply(tx: Transaction, operation: Operation, hold: Hold) -> None:
    """The answer to our own call may be the first to show what someone did at the dashboard."""
    with suppress(Unmatched):  # A later call of ours is under way, and its answer will show it too.
        follow_totals(tx, tx.get(Payment, operation.payment_id), hold)


def adjust_hold(tx: Transaction, payment: Payment, total: int, reference: str, reported_at: datetime) -> None:
    """The latest adjustment stands. A lowering is kept as a cancel of that part."""
    if _sent(tx, payment, Kind.INCREMENT):
        raise Unmatched("An increment of ours has no outcome yet.")
    for earlier in Operation.of(tx, payment, status=Status.SUCCEEDED):
        is_adjustment = earlier.kind == Kind.INCREMENT or (earlier.kind == Kind.CANCEL and earlier.external)
        is_later = earlier.reported_at and earlier.reported_at > reported_at
        if is_adjustment and (is_later or earlier.provider_reference == reference):
            return
    if change := max(total - payment.authorized, -payment.remaining):
        adjustment = add(tx, payment, Kind.INCREMENT if change > 0 else Kind.CANCEL, abs(change), reference)
        outcomes.record(tx, adjustment, DONE, reported_at=reported_at)


def end_hold(tx: Transaction, payment: Payment, ending: PaymentStatus) -> None:
    if payment.remaining:
        amount = postings.release(tx, payment, ending)
        history.note(tx, payment, f"hold.{ending}", amount, detail="Ended by the provider.")


def return_part(tx: Transaction, payout: Operation, reference: str, total: int) -> None:
    """`total` is all that has come back so far, of a payout whose rest stays paid."""
    outcomes.record(tx, payout, Outcome(result=Result.SUCCEEDED, reference=reference))
    if payout.status == Status.SUCCEEDED and total > payout.returned:
        postings.return_part_of_payout(tx, payout, total - payout.returned)
        history.note_operation(tx, None, payout, "payout.partly_returned")
