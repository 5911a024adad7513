"""Every change to a payment or a payout is saved with a line of history and an event."""

from uuid import UUID

import msgspec

from core.db.transaction import Transaction
from core.events.outbox import emit
from core.fields import fill
from payments.models import Operation, Payment, Step


class PaymentPayload(msgspec.Struct):
    id: UUID
    version: int
    merchant_id: str = msgspec.field(name="merchant")
    reference: str
    product: str
    status: str
    failure_code: str
    amount: int
    currency: str
    authorized: int
    captured: int
    remaining: int
    released: int
    refunded: int
    disputed: int
    provider: str
    provider_reference: str


class OperationPayload(msgspec.Struct):
    id: UUID
    kind: str
    merchant_id: str = msgspec.field(name="merchant")
    amount: int
    returned: int
    currency: str
    status: str
    failure_code: str
    provider_reference: str


def log(tx: Transaction, operation: Operation, step: str, detail: str = "") -> None:
    """A line of history alone, for an answer that changes no figure."""
    line = Step(
        subledger=operation.subledger,
        subject=operation.payment_id or operation.id,
        operation=operation.id,
        type=step,
        amount=operation.amount,
        # At Stripe, a change to a hold has no reference but its payment's.
        provider_reference=operation.provider_reference or (operation.call or {}).get("payment_reference", ""),
        detail=detail,
    )
    tx.save(line)


def note(
    tx: Transaction, payment: Payment, step: str, amount: int, *, reference: str = "", detail: str = "", **data: object
) -> None:
    line = Step(
        subledger=payment.subledger,
        subject=payment.id,
        type=step,
        amount=amount,
        provider_reference=reference or payment.provider_reference,
        detail=detail,
    )
    tx.save(line)
    _publish(tx, payment, step, data)


def note_operation(
    tx: Transaction, payment: Payment | None, operation: Operation, step: str, detail: str = "", **data: object
) -> None:
    tx.save(operation)
    log(tx, operation, step, detail)
    facts = fill(OperationPayload, operation)
    if payment:
        _publish(tx, payment, step, {"operation": facts, **data})
    else:
        emit(tx, operation.subledger, step, facts, merchant=operation.merchant_id)


def _publish(tx: Transaction, payment: Payment, event_type: str, data: dict[str, object]) -> None:
    payment.version += 1
    tx.save(payment)
    facts = msgspec.to_builtins(fill(PaymentPayload, payment))
    emit(tx, payment.subledger, event_type, facts | data, merchant=payment.merchant_id)
