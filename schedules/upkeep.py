"""After anything happens to a plan, this works out what follows: figures, refunds and the next charge.

Whatever was paid beyond the plan's price is refunded, and whatever is missing is open. The rest is waived.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from django.db.models import QuerySet, Sum

from core import clock
from core.ids import derived_id
from payments import services as payments
from payments.models import Operation, Payment
from payments.models.operations import Attention
from payments.providers.base import Kind
from payments.routing import adapter
from schedules import amounts, attempts, changes, times
from schedules.models import WAITING, Charge, Plan
from schedules.state import PlanState


@contextmanager
def editing(plan: Plan) -> Iterator[PlanState]:
    """The caller holds the booking's subledger."""
    state = PlanState.load(plan)
    yield state
    finish(state)


def finish(state: PlanState) -> None:
    plan, attempts_so_far = state.plan, state.payments()
    owed_before = plan.refund_owed
    _count(state, attempts_so_far)
    if not state.running:
        for change in state.pending_changes():
            changes.apply(state, change)
        _count(state, attempts_so_far)
        _send_refunds(plan, attempts_so_far)
        _line_up(state)
        if plan.status == Plan.Status.DECLINED:  # Perhaps only now, by a risk rule.
            _count(state, attempts_so_far)
    if owed_before and not plan.refund_owed:
        failed_refunds(plan, attempts_so_far).update(attention="")  # The debt was settled some other way.
    _set_standing(state)
    state.save()


def _count(state: PlanState, attempts_so_far: list[Payment]) -> None:
    plan = state.plan
    in_flight = state.running.amount if state.running else 0
    sent_back = sum(payment.all_refunds for payment in attempts_so_far)
    plan.paid = sum(payment.captured for payment in attempts_so_far)
    plan.disputed = sum(payment.disputed for payment in attempts_so_far)
    plan.refunded = max(sent_back, plan.paid + in_flight - plan.price)
    # A chargeback has already given the guest that much.
    plan.refund_owed = max(plan.refunded - sent_back - plan.disputed, 0)
    missing = plan.price - (plan.paid - plan.refunded) - in_flight
    plan.open = in_flight + _spread(state, missing if plan.is_live else 0)
    plan.waived = plan.total - (plan.paid - plan.refunded) - plan.open


def _spread(state: PlanState, amount: int) -> int:
    """Puts the amount on the charges that have not run. Returns how much of it a card can be charged."""
    plan, unpaid = state.plan, state.unpaid
    provider = adapter(plan.provider)
    minimum, unit = provider.minimum(plan.currency), provider.unit(plan.currency)
    amount = amount - amount % unit if amount >= minimum else 0
    fits = all(charge.amount >= minimum and not charge.amount % unit for charge in unpaid)
    if fits and amount == sum(charge.amount for charge in unpaid):
        return amount
    kept = []
    if amount:
        unpaid = unpaid or [_add_charge(state)]
        amounts.share_out(amount, unpaid, provider.step(plan.currency))
        kept = amounts.join_small(unpaid, minimum)
    for charge in unpaid:
        charge.reminded = False
        # On a plan that has ended, a failed charge keeps its status and its reason.
        if charge not in kept and (plan.is_live or charge.status in WAITING):
            charge.cancel()
    return amount


def _add_charge(state: PlanState) -> Charge:
    """Falls due when the plan's last part did, or at once if that has passed."""
    plan, last = state.plan, state.charges[-1]
    charge = Charge(
        id=derived_id(plan.subledger, plan.id, last.position + 1),
        subledger=plan.subledger,
        plan=plan,
        position=last.position + 1,
        percent=Decimal(100),
        days_before_check_in=last.days_before_check_in,
        due_at=times.due_at(plan, last.days_before_check_in, clock.now()),
        provider=plan.provider,
    )
    state.charges.append(charge)
    return charge


def failed_refunds(plan: Plan, attempts_so_far: list[Payment]) -> QuerySet[Operation]:
    refunds = Operation.within(plan.subledger).filter(payment__in=attempts_so_far, kind=Kind.REFUND)
    return refunds.filter(attention=Attention.REFUND_OWED)


def _send_refunds(plan: Plan, attempts_so_far: list[Payment]) -> None:
    """To the cards that paid, the latest first. A refund that failed is sent again only by a person."""
    if not plan.refund_owed:
        return
    held_back = failed_refunds(plan, attempts_so_far).aggregate(amount=Sum("amount", default=0))["amount"]
    for payment in reversed(attempts_so_far):
        amount = min(plan.refund_owed - int(held_back), payment.refundable)
        amount -= amount % adapter(payment.provider).unit(plan.currency)
        if amount > 0 and not payments.open_dispute(payment):
            refund_id = derived_id(plan.subledger, payment.id, "refund", payment.version)
            payments.refund(payment, refund_id, amount, "Owed by the plan", owed=True)
            plan.refund_owed -= amount


def _line_up(state: PlanState) -> None:
    """A plan runs one charge at a time, and none while one has failed for good."""
    unpaid, now = state.unpaid, clock.now()
    is_stopped = not state.plan.is_live or any(charge.status == Charge.Status.FAILED for charge in unpaid)
    for charge in unpaid:
        is_next = charge is unpaid[0] and not is_stopped
        charge.provider = state.plan.provider
        if charge.status == Charge.Status.QUEUED and not is_next:
            charge.schedule(charge.retry_at)
        if charge.status == Charge.Status.SCHEDULED:
            charge.run_at = charge.next_attempt_at if is_next else None
    if unpaid and unpaid[0].run_at and (unpaid[0].next_attempt_at or now) <= now:
        attempts.start(state, unpaid[0])


def _set_standing(state: PlanState) -> None:
    plan, running = state.plan, state.running
    if not any(charge.defaulted for charge in [*state.unpaid, *filter(None, [running])]) or not plan.is_live:
        plan.deadline_at = None
    plan.review_at = None
    if plan.is_live and not (plan.is_opening and running):
        plan.run()
        reminders = [charge.due_at - times.REMINDER_LEAD for charge in state.to_remind]
        # The deadline waits for an attempt in progress, however long an outage makes that.
        plan.review_at = min(filter(None, [*reminders, None if running else plan.deadline_at]), default=None)
