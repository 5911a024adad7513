"""What a provider's word on a payment means for the plan that the payment belongs to."""

from typing import Any

from django.dispatch import receiver

from payments.history import payment_changed
from payments.models import Operation, Payment
from payments.providers.base import Kind
from schedules import attempts
from schedules.models import Charge, Plan
from schedules.state import PlanState
from schedules.upkeep import editing


@receiver(payment_changed)
def follow_payment(payment: Payment, operation: Operation | None, **_: Any) -> None:
    if payment.product != Payment.Product.PLAN:
        return
    with editing(Plan.load(Charge.load(payment.owner).plan_id)) as state:
        if operation and operation.external and operation.status == Operation.Status.SUCCEEDED:
            # Made at the provider's dashboard: it settles what the plan owed, and the rest is waived.
            state.plan.waived += max(sum(paid.all_refunds for paid in state.payments()) - state.plan.refunded, 0)
        _follow_attempt(state, state.charge(payment.owner), payment, operation)


def _follow_attempt(state: PlanState, charge: Charge, payment: Payment, operation: Operation | None) -> None:
    is_running = charge is state.running and payment.id == attempts.payment_id(charge)
    if is_running and payment.status == Payment.Status.REQUIRES_ACTION:
        if state.plan.status == Plan.Status.PROCESSING:
            state.plan.keep_opening(Plan.Status.REQUIRES_ACTION)
            state.tell("requires_action", charge, payment=payment.id)
        if not state.plan.is_opening or any(change.card for change in state.pending_changes()):
            attempts.abandon(state)  # Nobody is there to finish it.
    elif is_running and not payment.processing and not payment.captured:
        attempts.fail(
            state, charge, payment.failure_code or "capture_failed", operation.retry_at if operation else None
        )
    elif is_running and payment.captured:
        attempts.succeed(state, charge, payment)
    elif operation and operation.kind == Kind.AUTHORIZE and charge is not state.running:
        _follow_late_word(state, charge, payment)


def _follow_late_word(state: PlanState, charge: Charge, payment: Payment) -> None:
    is_paid = any(attempt.captured for attempt in state.payments() if attempt.owner == charge.id)
    if payment.captured and charge.status != Charge.Status.SUCCEEDED:
        attempts.succeed(state, charge, payment)
    elif not is_paid and charge.status == Charge.Status.SUCCEEDED:
        # Never tried again unasked, since the provider may still capture the first attempt after all.
        attempts.fail(state, charge, "capture_failed")
