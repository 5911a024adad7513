"""What can be asked of a payment. The caller holds the payment's subledger."""

from typing import Any
from uuid import UUID

from core import clock
from core.ids import derived_id, subledger_of
from core.locks import locked
from core.money import MAX_AMOUNT, display
from core.refusals import Invalid, Refusal, Refused
from payments import effects, funds, history, outcomes, risk, turns
from payments.models import Dispute, Merchant, Operation, Payment
from payments.models.merchants import Terms
from payments.models.payments import PaymentStatus as Status
from payments.providers.base import DisputeStatus, Kind
from payments.routing import Card, adapter, check_unit, route

MAX_CAPTURES = 50  # Stripe's limit.


def authorize(
    payment_id: UUID,
    merchant: Merchant,
    amount: int,
    currency: str,
    card: Card,
    *,
    terms: Terms | None = None,
    **details: Any,
) -> Payment:
    """Opens a payment and queues its authorization, unless a risk rule blocks it. `terms` were agreed earlier."""
    payment = Payment(
        id=payment_id,
        subledger=subledger_of(payment_id),
        merchant=merchant,
        amount=amount,
        currency=currency,
        token=card.token,
        customer=card.customer or "",
        **(terms or merchant.terms(currency)),
        **details,
    )
    objection = risk.objection(payment, amount)
    payment.provider = route(card, merchant, currency).name
    payment.save(force_insert=True)
    if objection:
        payment.block(objection)
        history.note(payment, "payment.blocked", amount, detail=objection)
    else:
        turns.queue(payment, payment.authorization_id, Kind.AUTHORIZE, amount)
    return payment


def _require_hold(payment: Payment) -> None:
    lapsed = payment.expires_at and payment.expires_at <= clock.now()
    if payment.status != Status.AUTHORIZED or lapsed:
        raise Refused(Refusal.NO_AUTHORIZATION, f"The payment is {'expired' if lapsed else payment.status}.")


def _request(payment: Payment, operation_id: UUID, kind: Kind, amount: int, **details: Any) -> None:
    operation = turns.queue(payment, operation_id, kind, amount, **details)
    history.note_operation(payment, operation, f"{kind}.requested", operation.reason)


def _unanswered_increments(payment: Payment) -> int:
    return sum(asked.amount for asked in Operation.of(payment, kind=Kind.INCREMENT, ended_at=None))


def increment(payment: Payment, operation_id: UUID, amount: int) -> None:
    _require_hold(payment)
    check_unit(adapter(payment.provider), amount, payment.currency)
    if not payment.incremental:
        raise Refused(Refusal.INCREMENT_UNAVAILABLE)
    new_total = payment.authorized + _unanswered_increments(payment) + amount
    if new_total > MAX_AMOUNT:
        raise Invalid("amount", f"The hold would be more than {MAX_AMOUNT}")
    if objection := risk.objection(payment, new_total):
        raise Refused(Refusal.BLOCKED, f"The risk rule `{objection}` forbids this.")
    _request(payment, operation_id, Kind.INCREMENT, amount)


def capture(payment: Payment, operation_id: UUID, amount: int, *, final: bool) -> None:
    if payment.status != Status.CAPTURED:
        _require_hold(payment)
    if amount > payment.remaining:
        raise Refused(Refusal.EXCEEDS_HOLD, f"{display(payment.remaining, payment.currency)} remains of the hold.")
    provider = adapter(payment.provider)
    check_unit(provider, amount, payment.currency)
    final = final or amount == payment.remaining
    earlier = Operation.of(payment, kind=Kind.CAPTURE)
    if not final and (not payment.multicapture or len(earlier) + 1 >= MAX_CAPTURES):
        raise Refused(Refusal.FINAL_CAPTURE_REQUIRED)
    effects.accept_capture(payment, amount)
    rest = effects.release(payment, Status.CAPTURED) + _unanswered_increments(payment) if final else 0
    _request(payment, operation_id, Kind.CAPTURE, amount, final=final)
    if rest and payment.multicapture and not provider.final_capture_releases:
        _request(payment, turns.release_id(operation_id), Kind.CANCEL, rest)


def cancel(payment: Payment, operation_id: UUID, ending: Status = Status.CANCELLED) -> None:
    """Releases the hold at once. An unfinished authentication ends only when the provider says so."""
    if payment.processing:
        _cancel_unanswered(payment)
        return
    if payment.status == Status.REQUIRES_ACTION:
        amount, payment.expires_at = 0, None
    elif payment.status == Status.AUTHORIZED:
        amount = effects.release(payment, ending)
    else:
        raise Refused(Refusal.NO_AUTHORIZATION, f"The payment is {payment.status}.")
    _request(payment, operation_id, Kind.CANCEL, amount, reason=ending.value)


def _cancel_unanswered(payment: Payment) -> None:
    """Its authorization is never sent again. Should an earlier sending have worked, `undo_abandoned` follows."""
    if not payment.abandoned:
        payment.abandoned = True
        history.note(payment, "payment.abandoned", payment.amount)
        abandon(payment)
    if (authorization := Operation.load(payment.authorization_id)).is_open:
        turns.start(authorization)  # To look it up now.


def undo_abandoned(payment: Payment) -> None:
    """Gives back whatever an authorization achieved after its client had cancelled it."""
    undo_id = derived_id(payment.subledger, payment.id, "abandoned", payment.status)
    if Operation.find(undo_id):
        return
    if payment.expires_at:
        cancel(payment, undo_id)
    elif payment.automatic and payment.refundable and not open_dispute(payment):
        refund(payment, undo_id, payment.refundable, "Cancelled while it was processing", owed=True)


def abandon(payment: Payment) -> None:
    """Stops an unanswered payment as far as is safe. One that may have reached the provider runs its course."""
    authorization = Operation.load(payment.authorization_id)
    if authorization.status == Operation.Status.QUEUED:
        outcomes.record(authorization, outcomes.failure("cancelled"))
    elif payment.status == Status.REQUIRES_ACTION and payment.expires_at:
        cancel(payment, derived_id(payment.subledger, payment.id, "abandon"))


def expire(payment_id: UUID) -> None:
    with locked(Payment, payment_id) as payment:
        if payment.expires_at and payment.expires_at <= clock.now():
            cancel(payment, derived_id(payment.subledger, payment.id, "expire", payment.version), Status.EXPIRED)


def open_dispute(payment: Payment) -> Dispute | None:
    return next(iter(Dispute.where(payment.subledger, payment_id=payment.id, status=DisputeStatus.OPEN)), None)


def require_no_dispute(payment: Payment) -> None:
    if dispute := open_dispute(payment):
        raise Refused(Refusal.PAYMENT_DISPUTED, f"The dispute {dispute.provider_reference} is open.")


def refund(payment: Payment, operation_id: UUID, amount: int, reason: str, *, owed: bool = False) -> bool:
    """Says whether it left the merchant in more debt than its pending funds will repay. Only an `owed` one may."""
    require_no_dispute(payment)
    if amount > payment.refundable:
        raise Refused(Refusal.EXCEEDS_CAPTURED, f"{display(payment.refundable, payment.currency)} can be refunded.")
    check_unit(adapter(payment.provider), amount, payment.currency)
    debt = effects.accept_refund(payment, amount)
    is_uncovered = debt > 0 and funds.is_overdrawn(payment.merchant_id, payment.currency)
    if is_uncovered and not owed:
        detail = "The merchant's available and pending funds do not cover it. With `allow_debt`, the rest is debt."
        raise Refused(Refusal.INSUFFICIENT_FUNDS, detail)
    _request(payment, operation_id, Kind.REFUND, amount, reason=reason)
    return is_uncovered
