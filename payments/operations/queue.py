"""A payment's operations reach the provider one at a time, in order."""

from datetime import timedelta
from functools import cache
from typing import Any
from uuid import UUID

from celery import Task, current_app

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id, subledger_of
from core.jobs import enqueue_on_commit
from payments.models import Operation, Payment
from payments.models.operations import OperationStatus as Status
from payments.providers.base import ANSWERS, Kind

# When the sweeper takes over from a task message that got lost. Longer than a backlog waits for the rate cap.
LOST_MESSAGE_GRACE = timedelta(seconds=90)
# A verdict by webhook takes seconds. One that is lost must not keep a capture back until its hold has run out.
VERDICT_WAIT = timedelta(minutes=5)


def add(tx: Transaction, payment: Payment, operation_id: UUID, kind: Kind, amount: int, **details: Any) -> Operation:
    """Stores an operation behind the payment's others."""
    operation = Operation(
        id=operation_id,
        subledger=payment.subledger,
        payment=payment,
        merchant_id=payment.merchant_id,
        provider=payment.provider,
        currency=payment.currency,
        kind=kind.value,
        amount=amount,
        **details,
    )
    operation.position = 0 if kind is Kind.AUTHORIZE else len(Operation.of(tx, payment))
    tx.save(operation)
    return operation


def queue(tx: Transaction, payment: Payment, operation_id: UUID, kind: Kind, amount: int, **details: Any) -> Operation:
    operation = add(tx, payment, operation_id, kind, amount, **details)
    if kind is Kind.AUTHORIZE or _first_in_line(tx, payment) == operation:
        start(tx, operation)
    return operation


@cache
def _runner() -> Task:
    """By name, since it imports this module. Each look into Celery's registry takes a lock that all threads share."""
    return current_app.tasks["run_operations"]


def start(tx: Transaction, operation: Operation) -> None:
    operation.run_at = clock.now() + LOST_MESSAGE_GRACE
    tx.save(operation)
    enqueue_on_commit(_runner(), [operation.id])


def start_next(tx: Transaction, payment: Payment) -> None:
    following = _first_in_line(tx, payment)
    if following and not following.run_at:
        start(tx, following)


def release_id(capture_id: UUID) -> UUID:
    """Of the cancel that follows a final capture, where the provider would otherwise keep the rest of the hold."""
    return derived_id(subledger_of(capture_id), capture_id, "rest")


def _first_in_line(tx: Transaction, payment: Payment) -> Operation | None:
    # Waiting for the cardholder holds nothing up, since only the cancel that ends the wait can follow it.
    in_line = (Status.QUEUED, Status.UNKNOWN, Status.PENDING)
    line = [operation for operation in Operation.of(tx, payment) if operation.status in in_line]
    line = [operation for operation in line if operation.kind not in ANSWERS]  # They wait for none, and hold up none.
    # An increment asks for a new total, which is not known while an earlier increment has no verdict.
    total_is_unknown = any(operation.kind == Kind.INCREMENT and _has_lost_its_turn(operation) for operation in line)
    line = [
        operation
        for operation in line
        if not (_has_lost_its_turn(operation) or (total_is_unknown and operation.kind == Kind.INCREMENT))
    ]
    return next((operation for operation in line if operation.run_at), line[0] if line else None)


def _has_lost_its_turn(operation: Operation) -> bool:
    """The provider has taken it under a reference, so later calls cannot be mixed up with it, and need not wait."""
    is_taken = operation.status == Status.PENDING and operation.is_named and operation.kind != Kind.AUTHORIZE
    return is_taken and (operation.first_sent_at or operation.created_at) + VERDICT_WAIT <= clock.now()
