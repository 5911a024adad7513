"""What a provider's word on a payment means for the plan that the payment belongs to."""

from datetime import datetime

from core import clock
from core.db.transaction import Transaction
from payments.models import Operation, Payment
from payments.operations.outcomes import CAPTURE_FAILED, RESOLVED_BY_STAFF
from payments.products import handles, tells
from payments.providers.base import Kind
from schedules import attempts, cards, evidence, refunds
from schedules.models import RUNNING, Charge, Plan
from schedules.recalculate import editing
from schedules.state import PlanState

tells(Payment.Product.PLAN, evidence.story)


@handles(Payment.Product.PLAN)
def sync_with_payment(tx: Transaction, payment: Payment, operation: Operation | None) -> None:
    plan = tx.get(Plan, tx.get(Charge, payment.owner).plan_id)
    refund = operation if operation and operation.kind == Kind.REFUND and not payment.rejected_by else None
    with editing(tx, plan) as state:
        was_running = state.running
        if refund and refund.external and refund.status == Operation.Status.SUCCEEDED:
            refunds.grant(plan, refund.amount)  # It was made at the provider's dashboard.
        _follow_charge(state, state.charge(payment.owner), operation)
    if refund and refund.status == Operation.Status.FAILED and not plan.refund_owed:
        refunds.failed(plan, [payment]).update(attention="")  # A higher total or a chargeback has made up for it.
    # A late success or a chargeback can overtake an attempt, and one that an outage swallowed is queued again.
    may_stop = payment.is_paid or (operation and operation.status == Operation.Status.QUEUED)
    if may_stop and was_running and state.running is was_running and _is_unwanted(state, was_running):
        attempts.abandon(state)


def _is_unwanted(state: PlanState, running: Charge) -> bool:
    """Whether the attempt in progress would not be started now."""
    is_paid = any(payment.captured for payment in state.payments() if payment.owner == running.id)
    return is_paid or not state.plan.is_live or state.has_card_waiting() or bool(cards.refusal(state))


def _follow_charge(state: PlanState, charge: Charge, operation: Operation | None) -> None:
    """Looks at every attempt, since an earlier one can still succeed or fail days later."""
    tried = {payment.id: payment for payment in state.attempts() if payment.owner == charge.id}
    latest = tried[attempts.payment_id(charge)]
    paid = next((payment for payment in reversed(tried.values()) if payment.is_paid), None)
    if latest.processing:
        return
    if latest.status == Payment.Status.REQUIRES_ACTION:
        _await_cardholder(state, charge, latest)
    elif paid:
        if charge.status != Charge.Status.SUCCEEDED:
            attempts.succeed(state, charge, paid)
    elif charge is state.running:
        _follow_failure(state, charge, latest.failure_code, operation.retry_at if operation else None)
    elif charge.status == Charge.Status.SUCCEEDED:
        # Never tried again unasked, since the provider may still capture that attempt after all.
        attempts.fail(state, charge, CAPTURE_FAILED)


def _await_cardholder(state: PlanState, charge: Charge, payment: Payment) -> None:
    if not state.plan.is_opening or state.has_card_waiting():
        attempts.abandon(state)  # Nobody is there to finish it.
    elif state.plan.status == Plan.Status.PROCESSING:
        state.plan.ask_cardholder()
        state.add_event("requires_action", charge, payment=payment.id)


def _follow_failure(state: PlanState, charge: Charge, code: str, retry_not_before: datetime | None) -> None:
    if code == RESOLVED_BY_STAFF:  # An outage swallowed the attempt, which says nothing about the card.
        retry_not_before = clock.now()
    elif code == "cancelled" and state.plan.status in RUNNING and not state.has_card_waiting():
        # We cancelled it ourselves: its card was barred meanwhile, or else it asked for the cardholder.
        code = cards.refusal(state) or "authentication_required"
    attempts.fail(state, charge, code, retry_not_before)
