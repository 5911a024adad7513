"""What can be asked of a payment."""

from typing import Any
from uuid import UUID

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id, subledger_of
from core.money import MAX_AMOUNT, display
from core.refusals import Invalid, Refusal, Refused
from payments import history, risk
from payments.merchants import funds
from payments.models import Dispute, Merchant, Operation, Payment
from payments.models.merchants import MerchantTerms
from payments.models.payments import PaymentStatus as Status
from payments.operations import outcomes, postings, queue
from payments.providers.base import DisputeStatus, Kind
from payments.refusals import PaymentRefusal
from payments.routing import ADAPTERS, Card, check_unit, route

MAX_CAPTURES = 50  # Stripe's limit.

ABANDONED_REASON = "Cancelled while it was processing"


def authorize(
    tx: Transaction,
    payment_id: UUID,
    merchant: Merchant,
    amount: int,
    currency: str,
    card: Card,
    *,
    terms: MerchantTerms | None = None,
    **details: Any,
) -> Payment:
    """Opens a payment and queues its authorization, unless a risk rule blocks it. `terms` were agreed earlier."""
    payment = Payment(
        id=payment_id,
        subledger=subledger_of(payment_id),
        merchant=merchant,
        amount=amount,
        currency=currency,
        provider=route(card, merchant, currency).name,
        token=card.token,
        customer=card.customer or "",
        **(terms or merchant.terms(currency)),
        **details,
    )
    objection = risk.screen(tx, payment)
    tx.save(payment)
    if objection:
        payment.block(objection)
        history.note(tx, payment, "payment.blocked", amount, detail=objection)
    else:
        queue.queue(tx, payment, payment.authorization_id, Kind.AUTHORIZE, amount)
    return payment


def _require_hold(payment: Payment) -> None:
    lapsed = payment.expires_at and payment.expires_at <= clock.now()
    if payment.status != Status.AUTHORIZED or lapsed:
        raise Refused(PaymentRefusal.NO_AUTHORIZATION, f"The payment is {'expired' if lapsed else payment.status}.")


def _request(tx: Transaction, payment: Payment, operation_id: UUID, kind: Kind, amount: int, **details: Any) -> None:
    operation = queue.queue(tx, payment, operation_id, kind, amount, **details)
    history.note_operation(tx, payment, operation, f"{kind}.requested", operation.reason)


def _unanswered_increments(tx: Transaction, payment: Payment) -> int:
    return sum(asked.amount for asked in Operation.of(tx, payment, kind=Kind.INCREMENT, ended_at=None))


def increment(tx: Transaction, payment: Payment, operation_id: UUID, amount: int) -> None:
    _require_hold(payment)
    check_unit(ADAPTERS[payment.provider], amount, payment.currency)
    if not payment.incremental:
        raise Refused(PaymentRefusal.INCREMENT_UNAVAILABLE)
    new_total = payment.authorized + _unanswered_increments(tx, payment) + amount
    if new_total > MAX_AMOUNT:
        raise Invalid("amount", f"The hold would be more than {MAX_AMOUNT}")
    if objection := risk.objection(tx, payment, new_total):
        raise Refused(Refusal.BLOCKED, f"The risk rule `{objection}` forbids this.")
    _request(tx, payment, operation_id, Kind.INCREMENT, amount)


def capture(tx: Transaction, payment: Payment, operation_id: UUID, amount: int, *, final: bool) -> None:
    if payment.status != Status.CAPTURED:
        _require_hold(payment)
    if amount > payment.remaining:
        raise Refused(
            PaymentRefusal.EXCEEDS_HOLD, f"{display(payment.remaining, payment.currency)} remains of the hold."
        )
    provider = ADAPTERS[payment.provider]
    check_unit(provider, amount, payment.currency)
    final = final or amount == payment.remaining
    earlier = Operation.of(tx, payment, kind=Kind.CAPTURE)
    if not final and (not payment.multicapture or len(earlier) + 1 >= MAX_CAPTURES):
        raise Refused(PaymentRefusal.FINAL_CAPTURE_REQUIRED)
    postings.accept_capture(tx, payment, amount)
    rest = postings.release(tx, payment, Status.CAPTURED) + _unanswered_increments(tx, payment) if final else 0
    _request(tx, payment, operation_id, Kind.CAPTURE, amount, final=final)
    if rest and payment.multicapture and not provider.final_capture_releases:
        _request(tx, payment, queue.release_id(operation_id), Kind.CANCEL, rest)


def cancel(tx: Transaction, payment: Payment, operation_id: UUID, ending: Status = Status.CANCELLED) -> None:
    """Releases the hold at once. An unfinished authentication ends only when the provider says so."""
    if payment.processing:
        _cancel_unanswered(tx, payment)
        return
    if payment.status == Status.REQUIRES_ACTION:
        amount, payment.expires_at = 0, None
    elif payment.status == Status.AUTHORIZED:
        amount = postings.release(tx, payment, ending)
    else:
        raise Refused(PaymentRefusal.NO_AUTHORIZATION, f"The payment is {payment.status}.")
    _request(tx, payment, operation_id, Kind.CANCEL, amount, reason=ending.value)


def _cancel_unanswered(tx: Transaction, payment: Payment) -> None:
    """Its authorization is never sent again. Should an earlier sending have worked, `undo_abandoned` follows."""
    if not payment.abandoned:
        payment.abandoned = True
        history.note(tx, payment, "payment.abandoned", payment.amount)
        abandon(tx, payment)
    if (authorization := tx.get(Operation, payment.authorization_id)).is_open:
        queue.start(tx, authorization)  # To look it up now.


def undo_abandoned(tx: Transaction, payment: Payment) -> None:
    """Gives back whatever an authorization achieved after its client had cancelled it."""
    undo_id = derived_id(payment.subledger, payment.id, "abandoned", payment.status)
    if tx.find(Operation, undo_id):
        return
    if payment.expires_at:
        cancel(tx, payment, undo_id)
    elif payment.automatic and payment.refundable and not open_dispute(tx, payment):
        refund(tx, payment, undo_id, payment.refundable, ABANDONED_REASON, owed=True)


def abandon(tx: Transaction, payment: Payment) -> None:
    """Stops an unanswered payment as far as is safe. One that may have reached the provider runs its course."""
    authorization = tx.get(Operation, payment.authorization_id)
    if authorization.status == Operation.Status.QUEUED:
        outcomes.record(tx, authorization, outcomes.failure("cancelled"))
    elif payment.status == Status.REQUIRES_ACTION and payment.expires_at:
        cancel(tx, payment, derived_id(payment.subledger, payment.id, "abandon"))


def expire(tx: Transaction, payment_id: UUID) -> None:
    payment = tx.get(Payment, payment_id)
    if payment.expires_at and payment.expires_at <= clock.now():
        cancel(tx, payment, derived_id(payment.subledger, payment.id, "expire", payment.version), Status.EXPIRED)


def open_dispute(tx: Transaction, payment: Payment) -> Dispute | None:
    return next(iter(tx.filter(Dispute, payment.subledger, payment_id=payment.id, status=DisputeStatus.OPEN)), None)


def require_no_dispute(tx: Transaction, payment: Payment) -> None:
    if dispute := open_dispute(tx, payment):
        raise Refused(PaymentRefusal.PAYMENT_DISPUTED, f"The dispute {dispute.provider_reference} is open.")


def refund(
    tx: Transaction, payment: Payment, operation_id: UUID, amount: int, reason: str, *, owed: bool = False
) -> bool:
    """Says whether it left the merchant in more debt than its pending funds will repay. Only an `owed` one may."""
    require_no_dispute(tx, payment)
    if amount > payment.refundable:
        raise Refused(
            PaymentRefusal.EXCEEDS_CAPTURED, f"{display(payment.refundable, payment.currency)} can be refunded."
        )
    check_unit(ADAPTERS[payment.provider], amount, payment.currency)
    debt = postings.accept_refund(tx, payment, amount)
    is_uncovered = debt > 0 and funds.is_overdrawn(payment.merchant_id, payment.currency)
    if is_uncovered and not owed:
        detail = "The merchant's available and pending funds do not cover it. With `allow_debt`, the rest is debt."
        raise Refused(PaymentRefusal.INSUFFICIENT_FUNDS, detail)
    _request(tx, payment, operation_id, Kind.REFUND, amount, reason=reason)
    return is_uncovered
