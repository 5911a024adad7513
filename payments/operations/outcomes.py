"""The one step that records an operation's outcome, whether a reply, a webhook or a look-up brings it.

Whoever comes second finds nothing to do.
"""

from datetime import datetime, timedelta

from core import clock
from core.db.transaction import Transaction
from payments import history, products
from payments.disputes import answers
from payments.models import Operation, Payment
from payments.models.operations import Attention
from payments.models.operations import OperationStatus as Status
from payments.operations import postings, queue, screening
from payments.providers.base import ANSWERS, UNSUPPORTED, Kind, Outcome, Result

AUTHENTICATION_TIME = timedelta(hours=24)
FAILURES = (Result.FAILED_FOR_NOW, Result.FAILED_FOR_GOOD)
CAPTURE_FAILED = "capture_failed"
RESOLVED_BY_STAFF = "resolved_by_staff"


def failure(code: str, detail: str = "") -> Outcome:
    return Outcome(result=Result.FAILED_FOR_GOOD, code=code, detail=detail)


def record(
    tx: Transaction,
    operation: Operation,
    outcome: Outcome,
    *,
    reported_at: datetime | None = None,
    reversal: bool = False,
) -> None:
    """`reported_at` is the provider's own time of the fact, which puts webhooks back in order."""
    if operation.kind in ANSWERS:
        answers.record(tx, operation, outcome, reversal=reversal)
        return
    screening.learn(tx, operation, outcome)
    if not _is_news(operation, outcome, reported_at, reversal):
        # The same outcome with a later time still counts, against an older contrary one that is yet to come.
        if reported_at and (reversal or (operation.status, outcome.result) == (Status.SUCCEEDED, Result.SUCCEEDED)):
            operation.reported_at = max(reported_at, operation.reported_at or reported_at)
            if not reversal:  # A person's finding may have given none.
                _learn_references(None, operation, outcome)
            tx.save(operation)
        return
    payment = tx.get(Payment, operation.payment_id) if operation.payment_id else None
    _learn_references(payment, operation, outcome)
    if outcome.result is Result.SUCCEEDED:
        operation.reported_at = reported_at
        _succeed(tx, payment, operation, outcome)
    elif outcome.result in FAILURES:
        # No success comes before a decline, so one that is reported later is never stale.
        if reversal or operation.kind != Kind.AUTHORIZE:
            operation.reported_at = reported_at or (operation.first_sent_at and clock.now())
        _fail(tx, payment, operation, outcome)
    else:
        _keep_open(tx, payment, operation, outcome)
    if payment:
        if payment.rejected_by and (operation.kind, operation.status) == (Kind.AUTHORIZE, Status.SUCCEEDED):
            screening.give_back(tx, payment)
        queue.start_next(tx, payment)
        products.notify(tx, payment, operation)


def _is_news(operation: Operation, outcome: Outcome, reported_at: datetime | None, reversal: bool) -> bool:
    last = operation.reported_at
    match operation.status, outcome.result:
        case Status.SUCCEEDED, _:
            return reversal and not (last and reported_at and reported_at < last)
        case Status.FAILED, Result.SUCCEEDED:
            return not last or bool(reported_at and reported_at > last)
        case Status.UNKNOWN, Result.PENDING | Result.NEEDS_CARDHOLDER:
            return True
        case Status.PENDING, Result.NEEDS_CARDHOLDER:
            return True
    return operation.is_open and outcome.result in (Result.SUCCEEDED, *FAILURES)


def _learn_references(payment: Payment | None, operation: Operation, outcome: Outcome) -> None:
    if outcome.reference and not operation.is_named:
        operation.provider_reference = outcome.reference
    if payment and operation.kind == Kind.AUTHORIZE:
        payment.provider_reference = operation.provider_reference
        payment.charge_reference = outcome.charge_reference or payment.charge_reference


def _step(payment: Payment | None, operation: Operation) -> str:
    if payment and operation.kind == Kind.AUTHORIZE:
        return f"payment.{payment.status}"
    return f"{operation.kind}.{operation.status}"


def _succeed(tx: Transaction, payment: Payment | None, operation: Operation, outcome: Outcome) -> None:
    had_failed = operation.status == Status.FAILED
    operation.succeed()
    if had_failed and not operation.external and not (payment and payment.abandoned):
        operation.attention = Attention.LATE_SUCCESS
    if not payment:
        postings.confirm_payout(tx, operation, undone=had_failed)
    else:
        postings.confirm(tx, payment, operation, outcome, undone=had_failed)
    history.note_operation(tx, payment, operation, _step(payment, operation), outcome.detail)
    if payment and operation.kind == Kind.CANCEL:
        for abandoned in Operation.of(tx, payment, status=Status.NEEDS_CARDHOLDER):
            _fail(tx, payment, abandoned, failure(operation.reason))
    if payment and operation.kind == Kind.CAPTURE and had_failed:  # The card has paid after all.
        for dropped in Operation.of(tx, payment, kind=Kind.REFUND, failure_code=CAPTURE_FAILED):
            dropped.attention = Attention.REFUND_OWED


def _fail(tx: Transaction, payment: Payment | None, operation: Operation, outcome: Outcome) -> None:
    confirmed = operation.status == Status.SUCCEEDED
    if payment and operation.kind in (Kind.AUTHORIZE, Kind.CAPTURE):
        for refund in reversed(Operation.of(tx, payment, kind=Kind.REFUND, status=Status.QUEUED)):
            is_uncovered = payment.all_refunds > payment.captured - operation.amount
            if refund.position > operation.position and is_uncovered:
                _fail(tx, payment, refund, failure(CAPTURE_FAILED))
    operation.fail(outcome.code or "failed")
    if outcome.result is Result.FAILED_FOR_NOW:
        operation.retry_at = clock.now() + timedelta(seconds=outcome.wait_seconds)
    if outcome.code == UNSUPPORTED:
        operation.attention = Attention.UNSUPPORTED
    if operation.kind == Kind.REFUND and outcome.code != CAPTURE_FAILED:
        operation.attention = Attention.REFUND_OWED
    if payment and operation.kind == Kind.CANCEL:
        for waiting in Operation.of(tx, payment, status=Status.NEEDS_CARDHOLDER):
            waiting.attention = Attention.CANCEL_REFUSED
            tx.save(waiting)
    if not payment:
        postings.undo_payout(tx, operation, confirmed=confirmed)
    else:
        postings.undo(tx, payment, operation, confirmed=confirmed)
        if (operation.kind, outcome.code) == (Kind.CAPTURE, RESOLVED_BY_STAFF):
            _keep_hold(tx, payment, operation)
        if payment.over_refunded and operation.kind in (Kind.AUTHORIZE, Kind.CAPTURE):
            operation.attention = Attention.OVER_REFUNDED
    history.note_operation(tx, payment, operation, _step(payment, operation), outcome.detail)


def _keep_hold(tx: Transaction, payment: Payment, capture: Operation) -> None:
    """A capture that never reached the provider has left the hold as it was, so the merchant can capture again."""
    ends = [
        other
        for other in Operation.of(tx, payment)
        if other.id != capture.id and other.status != Status.FAILED and (other.final or other.kind == Kind.CANCEL)
    ]
    is_ended = any((other.id, other.status) != (queue.release_id(capture.id), Status.QUEUED) for other in ends)
    if not is_ended and payment.held_until and payment.held_until > clock.now():
        postings.reopen_hold(tx, payment, payment.released if capture.final else capture.amount)
        for release in ends:
            _fail(tx, payment, release, failure(CAPTURE_FAILED))


def _keep_open(tx: Transaction, payment: Payment | None, operation: Operation, outcome: Outcome) -> None:
    if outcome.result is Result.NEEDS_CARDHOLDER and payment and payment.processing:
        operation.await_cardholder()
        payment.ask_cardholder(outcome.action)
        payment.expires_at = clock.now() + AUTHENTICATION_TIME
        history.note_operation(tx, payment, operation, _step(payment, operation))
    elif operation.status == Status.UNKNOWN:
        operation.await_provider()
        tx.save(operation)
        history.log(tx, operation, f"{operation.kind}.pending")
        if payment and operation.kind == Kind.AUTHORIZE:
            tx.save(payment)
