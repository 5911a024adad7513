import time
from collections.abc import Callable
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import connection

from core.api.clients import require_merchant, sees
from core.api.paging import Page, PageQuery, newest_first
from core.api.routing import ApiRequest, Routes, found
from core.db.records import folds_like
from core.db.transaction import Transaction, reading
from core.fields import Amount, Body, Currency, Name, Text, check_currency, fill
from core.ids import derived_id
from core.models import Subledger
from core.refusals import Reason, Refusal, Refused
from payments import routing, services
from payments.api.merchants import merchant_for
from payments.history import PaymentPayload
from payments.models import Dispute, Operation, Payment, Step
from payments.providers.base import EvidenceStatus
from payments.providers.methods import Method
from payments.refusals import PaymentRefusal
from payments.risk import paying_with
from payments.routing import Card

route = Routes("payments")


class NewPayment(Body):
    merchant: Name
    amount: Amount
    currency: Currency
    card: Card
    capture: Literal["manual", "automatic"]
    reference: Text | None = None
    cardholder_present: bool = True


class NewIncrement(Body):
    amount: Amount


class NewCapture(Body):
    amount: Amount
    final: bool = False


class NewRefund(Body):
    amount: Amount
    reason: Text | None = None
    allow_debt: Annotated[bool, msgspec.Meta(description="What the merchant cannot cover becomes its debt.")] = False


class Nothing(Body):
    pass


class PaymentQuery(PageQuery):
    merchant: Name | None = None
    reference: Text | None = None


class StepView(msgspec.Struct):
    created_at: datetime
    type: str
    amount: int
    operation: UUID | None
    provider_reference: str
    detail: str


class DisputeView(msgspec.Struct):
    id: UUID
    status: str
    amount: int
    withdrawn: int
    fee: int
    fee_currency: str
    reason: str
    respond_by: datetime | None
    evidence_status: EvidenceStatus
    evidence_problem: str
    provider_reference: str


class OperationView(msgspec.Struct):
    id: UUID
    kind: str
    status: Literal["processing", "pending", "succeeded", "failed"]
    amount: int
    returned: int
    currency: str
    merchant_id: str = msgspec.field(name="merchant")
    failure_code: str
    provider_reference: str
    bank_reference: str
    created_at: datetime

    @property
    def processing(self) -> bool:
        return self.status == "processing"


class PaymentChange(OperationView):
    """An increment, a capture or a refund, with the payment's figures after it."""

    payment_id: UUID = msgspec.field(name="payment")
    authorized: int
    captured: int
    remaining: int
    refunded: int


class PaymentSummary(PaymentPayload):
    created_at: datetime
    expires_at: datetime | None
    multicapture: bool
    incremental: bool
    abandoned: bool
    refundable: int
    over_refunded: int
    unsettled: int
    fee: int
    action: dict[str, Any] | None
    method: Method | None


class PaymentView(PaymentSummary):
    operations: list[OperationView]
    disputes: list[DisputeView]
    history: list[StepView]

    @property
    def processing(self) -> bool:
        return self.status == "processing"


def public_status(operation: Operation) -> str:
    """A capture counts as soon as it is accepted, and an increment only once the provider agrees."""
    if not operation.is_open:
        return operation.status
    if operation.kind == "increment":
        return "processing"
    return "processing" if operation.processing and operation.kind != "capture" else "pending"


def show_operation(operation: Operation) -> OperationView:
    return fill(OperationView, operation, status=public_status(operation))


def show_payment(tx: Transaction, payment_id: UUID) -> PaymentView:
    payment = tx.get(Payment, payment_id)
    disputes = sorted(tx.filter(Dispute, payment.subledger, payment_id=payment.id), key=attrgetter("created_at"))
    steps = sorted(tx.filter(Step, payment.subledger, subject=payment.id), key=attrgetter("id"))
    return fill(
        PaymentView,
        payment,
        operations=[show_operation(operation) for operation in Operation.of(tx, payment)],
        disputes=[fill(DisputeView, dispute) for dispute in disputes],
        history=[fill(StepView, step) for step in steps],
    )


def _show_change(tx: Transaction, operation_id: UUID) -> PaymentChange:
    operation = tx.get(Operation, operation_id)
    payment = tx.get(Payment, operation.payment_id)
    figures = {name: getattr(payment, name) for name in ("authorized", "captured", "remaining", "refunded")}
    return fill(PaymentChange, operation, status=public_status(operation), **figures)


def _await_outcome(operation_id: UUID) -> None:
    """A capture may be ahead in the line, and Adyen answers by webhook. Either is usually over in a moment."""
    deadline = time.monotonic() + settings.INCREMENT_WAIT_SECONDS
    while time.monotonic() < deadline and Operation.with_id(operation_id).get().is_open:
        connection.close()
        time.sleep(0.05)


def _change(
    call: ApiRequest,
    payment_id: str,
    act: Callable[[Transaction, Payment, UUID], None],
    present: Callable[[Transaction, UUID], Any] = _show_change,
    *,
    wait: bool = True,
    linger: Callable[[UUID], None] | None = None,
    unknown: Reason = PaymentRefusal.NO_AUTHORIZATION,
) -> Any:
    # Whose it is never changes, so that is read before the lock.
    owner = Payment.with_id(payment_id).values_list("merchant", flat=True).first()
    is_visible = owner is not None and sees(call.client, owner)

    def act_if_allowed(tx: Transaction, request_id: UUID) -> None:
        if not is_visible:
            raise Refused(unknown, "There is no such payment.")
        payment = tx.get(Payment, payment_id)
        if payment.product != Payment.Product.CARD:
            raise Refused(PaymentRefusal.MANAGED_PAYMENT)
        act(tx, payment, request_id)

    subledger = Subledger.of(payment_id) if is_visible else Subledger.named("unknown", payment_id)
    return call.once(subledger, act_if_allowed, present, wait=wait, linger=linger)


@route("POST", "payments", 201, keyed=True, fingerprint="create_payment")
def create_payment(call: ApiRequest, body: NewPayment) -> PaymentView:
    """Authorizes a saved card, and with `automatic` captures it too. A decline is a payment like any other."""
    check_currency(body.currency)
    require_merchant(call.client, body.merchant)  # Here too, since a repeat gets its stored reply without `act`.
    # Named after the key, so that a retry lands in the same subledger.
    subledger = Subledger.named("payment", derived_id(call.client.pk, call.key_text).hex)

    def act(tx: Transaction, payment_id: UUID) -> None:
        merchant = merchant_for(tx, call, body.merchant)
        routing.check_chargeable(routing.route(body.card, merchant, body.currency), body.amount, body.currency)
        services.authorize(
            tx,
            payment_id,
            merchant,
            body.amount,
            body.currency,
            body.card,
            product=Payment.Product.CARD,
            reference=body.reference or "",
            automatic=body.capture == "automatic",
            cardholder_present=body.cardholder_present,
        )

    return call.once(subledger, act, show_payment, scope="client", wait=True, **paying_with(body.card))


@route("GET", "payments")
def list_payments(call: ApiRequest, query: PaymentQuery) -> Page[PaymentSummary]:
    """Newest first. Filter by `reference` to find a payment whose answer was lost."""
    payments = Payment.objects.all()
    for merchant in filter(None, (call.client.merchant, query.merchant)):
        payments = payments.filter(merchant=merchant)
    if query.reference is not None:
        payments = payments.filter(folds_like("reference", query.reference), reference=query.reference)
    return newest_first(call, query, payments, lambda payment: fill(PaymentSummary, payment))


@route("GET", "payments/<payment>")
def get_payment(call: ApiRequest, payment: Name) -> PaymentView:
    with reading() as tx:
        record = found(tx.find(Payment, payment))
        return show_payment(tx, found(record if sees(call.client, record.merchant_id) else None).id)


@route("POST", "payments/<payment>/increments", 201, keyed=True, fingerprint="increment_payment")
def increment_payment(call: ApiRequest, payment: Name, body: NewIncrement) -> PaymentChange:
    """Adds to the hold, once the provider agrees."""

    def act(tx: Transaction, held: Payment, request_id: UUID) -> None:
        services.increment(tx, held, request_id, body.amount)

    return _change(call, payment, act, linger=_await_outcome)


@route("POST", "payments/<payment>/captures", 201, keyed=True, fingerprint="capture_payment")
def capture_payment(call: ApiRequest, payment: Name, body: NewCapture) -> PaymentChange:
    """Counts in `captured` at once, and a worker tells the provider. A final capture releases the rest."""

    def act(tx: Transaction, held: Payment, request_id: UUID) -> None:
        services.capture(tx, held, request_id, body.amount, final=body.final)

    return _change(call, payment, act, wait=False)


@route("POST", "payments/<payment>/cancel", keyed=True, fingerprint="cancel_payment")
def cancel_payment(call: ApiRequest, payment: Name, body: Nothing) -> PaymentView:
    """Releases what remains of the hold, or ends a payment that is still processing or authenticating."""
    return _change(call, payment, services.cancel, lambda tx, _: show_payment(tx, UUID(payment)))


@route("POST", "payments/<payment>/refunds", 201, keyed=True, fingerprint="refund_payment")
def refund_payment(call: ApiRequest, payment: Name, body: NewRefund) -> PaymentChange:
    """Counts in `refunded` at once, and stops counting if the provider fails it."""

    def act(tx: Transaction, paid: Payment, request_id: UUID) -> None:
        services.refund(tx, paid, request_id, body.amount, body.reason or "", owed=body.allow_debt)

    return _change(call, payment, act, unknown=Refusal.NOT_FOUND)
