"""Applies what was asked of a plan, once no charge is in progress."""

from datetime import date

from core import clock
from payments.routing import ADAPTERS
from schedules import amounts, times
from schedules.models import Change, Plan
from schedules.state import PlanState


def apply(state: PlanState, change: Change) -> None:
    plan = state.plan
    if plan.status == Plan.Status.DECLINED:
        change.drop()
    else:
        change.apply(plan)
        has_risen = (change.total or 0) > plan.total
        plan.total = change.total or plan.total
        plan.forgiven += change.waive or 0
        if change.check_in and change.check_in != plan.check_in:
            _move(state, change.check_in)
        if has_risen and change.created_at >= times.stay_begins_at(plan):
            for charge in state.unpaid:  # They share the extra.
                charge.extra = True
        if change.card:
            _replace_card(state, change.card)
        if change.cancel:
            plan.forgiven = plan.total - kept(plan, change)
        state.add_event("cancelled" if change.cancel else "changed", change=change.id, reason=change.reason)
    state.tx.save(change)


def kept(plan: Plan, cancellation: Change) -> int:
    """The policy is read as of the request, however long the cancellation then waited."""
    allowed = amounts.kept_by_policy(plan, cancellation.created_at) if cancellation.keep is None else cancellation.keep
    keep = min(allowed, max(plan.paid - plan.refunded, 0), plan.price)
    return keep - keep % ADAPTERS[plan.provider].unit(plan.currency)


def _move(state: PlanState, check_in: date) -> None:
    plan, now = state.plan, clock.now()
    deadline_was_check_in = plan.deadline_at == times.latest_deadline(plan)
    plan.check_in = check_in
    for charge in state.unpaid:
        due_at = times.due_at(plan, charge.days_before_check_in, now)
        if due_at > now or charge.due_at > now:
            charge.due_at, charge.reminded = due_at, False
        if due_at > now:  # Not due after all, so an earlier failure no longer counts against the booking.
            charge.schedule(None)
            charge.declines, charge.defaulted = 0, False
    if deadline_was_check_in:
        plan.deadline_at = times.deadline(plan)
    elif plan.deadline_at:
        plan.deadline_at = min(plan.deadline_at, times.latest_deadline(plan))


def _replace_card(state: PlanState, card: dict[str, str]) -> None:
    plan = state.plan
    if (card["token"], card["provider"]) != (plan.token, plan.provider):
        for charge in state.charges:
            charge.declines = 0
    plan.token, plan.customer, plan.provider = card["token"], card.get("customer", ""), card["provider"]
    for charge in state.unpaid:
        charge.schedule(None)
