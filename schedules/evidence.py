"""What a booking's record says, for the bank that judges a dispute of one of its payments."""

from functools import partial
from operator import attrgetter

from core.db.transaction import Transaction
from core.money import display
from payments.disputes.evidence import when
from payments.disputes.pdf import Section
from payments.models import Payment
from schedules.models import Change, Charge, Plan
from schedules.state import PlanState


def story(tx: Transaction, payment: Payment) -> list[Section]:
    plan = tx.get(Plan, tx.get(Charge, payment.owner).plan_id)
    money = partial(display, currency=plan.currency)
    facts: dict[str, object] = {
        "Booking": plan.booking,
        "Booked": when(plan.created_at),
        "Check-in": f"{plan.check_in} ({plan.time_zone})",
        "Status": plan.status.replace("_", " "),
        "Total": money(plan.total),
        "Paid": money(plan.paid),
        "Refunded": money(plan.refunded) if plan.refunded else None,
        "Cancellation policy": plan.policy_in_words,
    }
    parts = [
        (when(part.due_at), money(part.amount), part.status + (" (the disputed payment)" * (part.id == payment.owner)))
        for part in PlanState.load(tx, plan).charges
    ]
    applied = tx.filter(Change, plan.subledger, plan_id=plan.id, status=Change.Status.APPLIED)
    changes = [
        (when(change.created_at), ". ".join(filter(None, [change.described(plan.currency), change.reason])))
        for change in sorted(applied, key=attrgetter("version", "created_at"), reverse=True)
    ]
    return [
        Section("The booking", facts),
        Section("Its charges", header=("Due", "Amount", "Status"), rows=parts),
        Section("Its changes", text="" if changes else "None.", header=("Asked for", "Change"), rows=changes),
    ]
