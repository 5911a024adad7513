"""Money that goes back to the guest: what is owed, and which card gets it."""

from django.db.models import QuerySet, Sum

from core.ids import derived_id
from payments import services as payments
from payments.models import Operation, Payment
from payments.models.operations import Attention
from payments.providers.base import Kind
from payments.routing import ADAPTERS
from schedules.models import Change, Charge, Plan
from schedules.state import PlanState


def sent_back(plan: Plan, attempts: list[Payment]) -> int:
    return sum(payment.all_refunds for payment in attempts) + plan.refunded_elsewhere


def held(state: PlanState) -> int:
    """What the guest has paid and has not got back, by a refund or by a chargeback."""
    plan = state.plan
    return max(plan.paid - sent_back(plan, state.payments()) - plan.disputed, 0)


def grant(plan: Plan, amount: int) -> None:
    """A refund that a person chose to make. It settles what the plan owed, and the rest is waived."""
    if (rest := amount - plan.refund_owed) > 0:
        plan.forgiven += rest
        plan.promised = plan.refunded + rest


def duplicates(state: PlanState, attempts: list[Payment]) -> list[Payment]:
    """The attempts that took money for a part which another attempt has paid, or is paying."""
    found = []
    for charge in state.charges:
        captured = [payment for payment in attempts if payment.owner == charge.id and payment.captured]
        captured.sort(key=lambda payment: payment.amount != charge.amount)  # A new total can make them differ.
        found += captured if charge.status == Charge.Status.IN_PROGRESS else captured[1:]
    return found


def promise_duplicates(state: PlanState, attempts: list[Payment]) -> None:
    """Makes a new duplicate owed to the guest, so that it is not taken for an early payment of the next part."""
    plan, duplicated = state.plan, sum(payment.captured for payment in duplicates(state, attempts))
    if change := duplicated - plan.duplicated:
        plan.promised = max((plan.refunded if change > 0 else plan.promised) + change, 0)
    plan.duplicated = duplicated


def failed(plan: Plan, attempts: list[Payment]) -> QuerySet[Operation]:
    return Operation.within(plan.subledger).filter(payment__in=attempts, attention=Attention.REFUND_OWED)


def send(state: PlanState, attempts: list[Payment], amount: int, asked: Change | None = None) -> int:
    """To the cards that paid: a duplicate first, and then the latest. Returns how much of it could be sent."""
    plan, twice, left = state.plan, duplicates(state, attempts), amount
    for payment in sorted(attempts, key=lambda payment: (payment in twice, payment.created_at), reverse=True):
        share = min(left, payment.refundable)
        share -= share % ADAPTERS[payment.provider].unit(plan.currency)
        if share > 0 and not payments.open_dispute(state.tx, payment):
            # A restored database has to make the same provider key again.
            cause = asked.id if asked else len(Operation.of(state.tx, payment, kind=Kind.REFUND, external=False))
            refund_id = derived_id(plan.subledger, payment.id, "plan refund", cause)
            payments.refund(
                state.tx, payment, refund_id, share, asked.reason if asked else "Owed by the plan", owed=True
            )
            left -= share
    return amount - left


def send_owed(state: PlanState, attempts: list[Payment]) -> None:
    """A refund that failed is sent again only by a person."""
    plan = state.plan
    if plan.refund_owed:
        held_back = failed(plan, attempts).aggregate(amount=Sum("amount", default=0))["amount"]
        plan.refund_owed -= send(state, attempts, plan.refund_owed - int(held_back))
