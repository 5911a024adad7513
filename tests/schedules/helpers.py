from datetime import datetime
from uuid import UUID

from core.db.transaction import locking
from core.ids import random_id
from core.models import Subledger
from payments.models import Operation
from payments.operations import findings
from schedules import services
from schedules.models import Plan

FREE_UNTIL_A_WEEK_BEFORE = [{"days_before_check_in": 7, "refund_percent": "100"}]


def parts(*pairs):
    """Pairs of a percent and the days before check-in, which are None for a part that is due at booking."""
    return [
        {"percent": str(percent)} | ({"at": "booking"} if days is None else {"days_before_check_in": days})
        for percent, days in pairs
    ]


LATER = parts((100, 20))  # With the usual check-in, it falls due on 14 January.


def change(world, booking="b1", *, key="", token=None, **body):
    return world.post(f"plans/{booking}/changes", body | ({"card": world.card(token)} if token else {}), key=key)


def cancel(world, booking="b1", *, key="", **body):
    return world.post(f"plans/{booking}/cancel", body, key=key)


def figures(plan):
    return plan.pick("status", "paid", "refunded", "open", "waived")


def charges(plan):
    return [(charge["status"], charge["amount"]) for charge in plan["charges"]]


def amounts(plan):
    return [charge["amount"] for charge in plan["charges"]]


def due(plan, position=-1):
    return datetime.fromisoformat(plan["charges"][position]["due_at"])


def deadline(plan):
    return datetime.fromisoformat(plan["deadline_at"])


def attempts(plan, position=-1):
    return plan["charges"][position]["attempts"]


def told(world, event_type):
    return [event["data"] for event in world.events(f"plan.{event_type}")]


def dashboard_refund(world, attempt, amount):
    world.sim("refunds", provider_reference=attempt["provider_reference"], amount=amount)
    world.advance(seconds=2)


def latest_plan(booking):
    return Plan.objects.filter(booking=booking).latest("number")


def as_staff(service, *arguments, booking="b1", **options):
    with locking(Subledger.of(latest_plan(booking).id)) as tx:
        plan = tx.get(Plan, latest_plan(booking).id)
        service(tx, plan, *arguments, **options)


def waive(amount):
    as_staff(services.change, random_id(latest_plan("b1").subledger), asked_by="staff", waive=amount)


def charge_id(plan, position=-1):
    return UUID(plan["charges"][position]["id"])


def resolve_as_failed(world):
    """A person declares that the one open operation moved no money."""
    with locking(Subledger.of(Operation.objects.get(ended_at=None).id)) as tx:
        operation = tx.get(Operation, Operation.objects.get(ended_at=None).id)
        findings.resolve(tx, operation, succeeded=False, reference="", reason="Not at the provider")


def refund(world, amount, booking="b1", *, key="", **body):
    return world.post(f"plans/{booking}/refunds", {"amount": amount, "reason": "A noisy room"} | body, key=key)


def pay_in_full(world, token="tok_ok", **more):
    return world.book(token=token, parts=parts((100, None)), **more)
