"""Every change to a payment or a payout is saved with a line of history and an event."""

from uuid import UUID

import msgspec
from django.dispatch import Signal

from core.events.outbox import emit
from core.fields import fill
from payments.models import Operation, Payment, Step

# Sent inside the transaction that records a provider's word, with the saved `payment` and its `operation`.
payment_changed = Signal()


class PaymentFacts(msgspec.Struct):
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


class OperationFacts(msgspec.Struct):
    id: UUID
    kind: str
    merchant_id: str = msgspec.field(name="merchant")
    amount: int
    returned: int
    currency: str
    status: str
    failure_code: str
    provider_reference: str


def log(operation: Operation, step: str, detail: str = "") -> None:
    """A line of history alone, for an answer that changes no figure."""
    Step(
        subledger=operation.subledger,
        subject=operation.payment_id or operation.id,
        operation=operation.id,
        type=step,
        amount=operation.amount,
        # At Stripe, a change to a hold has no reference but its payment's.
        provider_reference=operation.provider_reference or (operation.call or {}).get("payment_reference", ""),
        detail=detail,
    ).store()


def note(payment: Payment, step: str, amount: int, *, reference: str = "", detail: str = "", **data: object) -> None:
    Step(
        subledger=payment.subledger,
        subject=payment.id,
        type=step,
        amount=amount,
        provider_reference=reference or payment.provider_reference,
        detail=detail,
    ).store()
    _publish(payment, step, data)


def note_operation(payment: Payment | None, operation: Operation, step: str, detail: str = "") -> None:
    operation.save()
    log(operation, step, detail)
    facts = fill(OperationFacts, operation)
    if payment:
        _publish(payment, step, {"operation": facts})
    else:
        emit(operation.subledger, step, facts, merchant=operation.merchant_id)


def _publish(payment: Payment, event_type: str, data: dict[str, object]) -> None:
    payment.version += 1
    payment.save()
    facts = msgspec.to_builtins(fill(PaymentFacts, payment))
    emit(payment.subledger, event_type, facts | data, merchant=payment.merchant_id)
