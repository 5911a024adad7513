"""After anything happens to a plan, this works out what follows: figures, refunds and the next charge.

Whatever was promised back or paid beyond the price is refunded, and whatever is missing is open. The rest is waived.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id
from payments.models import Payment
from payments.providers.base import UNSUPPORTED
from payments.routing import ADAPTERS
from schedules import amounts, attempts, changes, refunds, times
from schedules.models import WAITING, Charge, Plan
from schedules.state import PlanState


@contextmanager
def editing(tx: Transaction, plan: Plan) -> Iterator[PlanState]:
    state = PlanState.load(tx, plan)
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
        refunds.send_owed(state, attempts_so_far)
        _line_up(state)
        if plan.status == Plan.Status.DECLINED:  # Perhaps only now, by a risk rule.
            _count(state, attempts_so_far)
    if owed_before and not plan.refund_owed:
        refunds.failed(plan, attempts_so_far).update(attention="")  # The debt was settled some other way.
    _set_standing(state)
    state.save()


def _count(state: PlanState, attempts_so_far: list[Payment]) -> None:
    plan = state.plan
    in_flight = state.running.amount if state.running else 0
    sent_back = refunds.sent_back(plan, attempts_so_far)
    plan.paid = sum(payment.captured for payment in attempts_so_far)
    plan.disputed = sum(payment.disputed for payment in attempts_so_far)
    refunds.promise_duplicates(state, attempts_so_far)
    plan.promised = min(plan.promised, plan.paid)  # Nothing is owed of a capture that has failed.
    plan.refunded = max(sent_back, plan.promised, plan.paid + in_flight - plan.price)
    # A chargeback has already given the guest that much.
    plan.refund_owed = max(plan.refunded - sent_back - plan.disputed, 0)
    missing = plan.price - (plan.paid - plan.refunded) - in_flight
    plan.open = in_flight + _spread(state, missing if plan.is_live else 0)
    plan.waived = plan.total - (plan.paid - plan.refunded) - plan.open


def _spread(state: PlanState, amount: int) -> int:
    """Puts the amount on the charges that have not run. Returns how much of it a card can be charged."""
    plan, unpaid = state.plan, state.unpaid
    provider = ADAPTERS[plan.provider]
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
        extra=plan.paid >= state.before.paid,  # Otherwise it stands in for a capture that has failed.
    )
    state.charges.append(charge)
    return charge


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
        _start(state, unpaid[0])


def _start(state: PlanState, charge: Charge) -> None:
    plan = state.plan
    if plan.is_opening:
        plan.await_provider()  # The card before this one may have asked for the cardholder.
    attempts.start(state, charge)


def _set_standing(state: PlanState) -> None:
    plan, running = state.plan, state.running
    _set_deadline(state)
    plan.review_at = None
    is_opening = plan.is_opening and (running or any(charge.due_at <= clock.now() for charge in state.unpaid))
    if plan.is_live and not is_opening:
        plan.run(is_past_due=bool(state.defaulted))
        reminders = [charge.due_at - times.REMINDER_LEAD for charge in state.to_remind]
        # The deadline waits for an attempt in progress, however long an outage makes that.
        plan.review_at = min(filter(None, [*reminders, None if running else plan.deadline_at]), default=None)
    was_left_owing = state.before.status == Plan.Status.PAST_DUE and not state.before.deadline_at
    if state.defaulted and not plan.deadline_at and not was_left_owing:
        state.add_event("left_owing", state.defaulted[0], audience="hotel")


def _set_deadline(state: PlanState) -> None:
    """No booking is cancelled for an extra, for our own account's fault, or once its stay has begun. It stays owed."""
    plan = state.plan
    # A charge that is being tried again has no code.
    is_declined = any(charge.failure_code not in ("", UNSUPPORTED) for charge in state.defaulted)
    if all(charge.extra for charge in state.defaulted):
        plan.deadline_at = None
    elif is_declined and not plan.deadline_at and not state.is_staying_by(deadline := times.deadline(plan)):
        plan.deadline_at = deadline
