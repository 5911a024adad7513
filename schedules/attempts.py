"""One attempt at a charge: starting it, and what its outcome means."""

from datetime import datetime
from uuid import UUID

from core.ids import derived_id
from payments import services as payments
from payments.models import Merchant, Payment
from payments.providers.base import NEVER_RETRY, UNSUPPORTED
from schedules import cards, times
from schedules.models import Charge
from schedules.state import PlanState


def payment_id(charge: Charge, attempt: int | None = None) -> UUID:
    """By default of its latest attempt. The provider's key derives from it, whoever starts the attempt."""
    return derived_id(charge.subledger, charge.id, attempt or charge.attempts)


def start(state: PlanState, charge: Charge) -> None:
    if refusal := cards.refusal(state):
        charge.start()
        fail(state, charge, refusal)
    else:
        send(state, charge)


def send(state: PlanState, charge: Charge) -> None:
    plan = state.plan
    charge.start()
    charge.attempts += 1
    payment = payments.authorize(
        state.tx,
        payment_id(charge),
        Merchant.named(state.tx, plan.merchant_id),
        charge.amount,
        plan.currency,
        plan.card,
        terms=plan.terms(),
        product=Payment.Product.PLAN,
        owner=charge.id,
        reference=plan.booking,
        automatic=True,
        cardholder_present=plan.is_opening,
        barred_cards=cards.barred_fingerprints(state) or None,
    )
    if payment.status == Payment.Status.BLOCKED:
        fail(state, charge, payment.failure_code)


def abandon(state: PlanState) -> None:
    """Stops the attempt in progress where that is still possible. Call it after saving the plan."""
    if state.running:
        payments.abandon(state.tx, state.tx.get(Payment, payment_id(state.running)))


def succeed(state: PlanState, charge: Charge, payment: Payment) -> None:
    charge.succeed(payment.amount)
    if state.plan.is_opening:
        state.plan.run(is_past_due=False)
    state.add_event("charge_succeeded", charge, payment=payment.id)


def fail(state: PlanState, charge: Charge, code: str, retry_not_before: datetime | None = None) -> None:
    """`retry_not_before` is given for a failure that is only for now."""
    plan = state.plan
    charge.failure_code = code
    if code not in ("cancelled", UNSUPPORTED):
        charge.declines += 1
    if retry_not_before and cards.refusal(state):
        retry_not_before = None
    if not plan.is_live and code == "cancelled":
        charge.cancel()
    elif not plan.is_live:
        charge.fail(code)
    elif charge is state.running and state.has_card_waiting():
        charge.schedule(None)
    elif plan.is_opening:
        charge.fail(code)
        plan.decline()
        state.add_event("declined", charge, reason=code)
    elif retry_not_before and (retry_at := times.retry_at(plan, charge, retry_not_before)):
        charge.schedule(retry_at)
        state.add_event("charge_retrying", charge, reason=code)
    else:
        charge.fail(code)
        state.add_event("charge_failed", charge, audience="hotel", reason=code)
        if code != UNSUPPORTED or plan.deadline_at:  # The guest must know if an earlier decline's deadline still runs.
            reason = "declined" if code in NEVER_RETRY else code
            state.add_event("card_needed", charge, audience="guest", reason=reason)
