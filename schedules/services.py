"""What can be asked of a plan."""

from datetime import date, datetime, timedelta
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec

from core import clock
from core.db.transaction import Transaction
from core.money import display
from core.refusals import Invalid, Refusal, Refused
from payments import routing
from payments import services as payments
from payments.models import Merchant
from payments.providers.base import UNANSWERED, CardCheck
from payments.refusals import PaymentRefusal
from payments.routing import Card
from schedules import attempts, card_checks, cards, recalculate, refunds, terms
from schedules.models import Change, Charge, Plan
from schedules.recalculate import editing
from schedules.refusals import PlanRefusal
from schedules.state import PlanState


def create(
    tx: Transaction, plan_id: UUID, offer: terms.Terms, merchant: Merchant, check: CardCheck | None = UNANSWERED
) -> None:
    """`check` is the provider's word on the card, here and in `change`. With None, `NotAsked` may be raised."""
    state = terms.draft(tx, plan_id, offer, merchant)
    previous = Plan.latest_for(tx, offer.booking)
    if previous and previous.merchant_id != merchant.id:
        raise Refused(PlanRefusal.PLAN_EXISTS, "The booking has a plan with another merchant.")
    if previous and (previous.is_live or previous.open):
        raise Refused(PlanRefusal.PLAN_EXISTS)
    if state.charges[0].due_at > clock.now():
        card_checks.accept(state.plan, state.plan.provider, offer.card, check)
    state.plan.number = previous.number + 1 if previous else 1
    state.add_event("created")
    recalculate.finish(state)


def _require_live(plan: Plan, version: int | None = None) -> None:
    if not plan.is_live:
        raise Refused(PlanRefusal.PLAN_ENDED, f"The plan is {plan.status}.")
    _require_version(plan, version)


def _require_version(plan: Plan, version: int | None) -> None:
    if version is not None and version != plan.version:
        raise Refused(Refusal.STALE_VERSION, f"The plan is at version {plan.version}.")


def _ask(tx: Transaction, plan: Plan, change_id: UUID, **asked: Any) -> None:
    change = Change(id=change_id, subledger=plan.subledger, plan=plan, version=plan.version, **asked)
    tx.save(change)
    with editing(tx, plan) as state:
        if change.cancel:
            plan.cancel()
        was_running = state.running
        if was_running:
            state.add_event("change_pending", change=change.id)
    if was_running and (change.cancel or change.card):
        attempts.abandon(state)


def change(
    tx: Transaction,
    plan: Plan,
    change_id: UUID,
    *,
    asked_by: str,
    total: int | None = None,
    check_in: date | None = None,
    card: Card | None = None,
    check: CardCheck | None = UNANSWERED,
    waive: int | None = None,
    version: int | None = None,
    reason: str = "",
) -> None:
    _require_live(plan, version)
    provider = routing.route(card or plan.card, Merchant.named(tx, plan.merchant_id), plan.currency)
    routing.check_unit(provider, total or plan.total, plan.currency, "total")
    if check_in and check_in != plan.check_in:
        terms.check_check_in(plan, check_in)
    if waive and PlanState.load(tx, plan).running:
        raise Refused(PaymentRefusal.PAYMENT_PROCESSING)
    if waive is not None:
        routing.check_unit(provider, waive, plan.currency, "waive")
        if not 0 < waive <= plan.price:
            raise Invalid("waive", "Expected more than zero, and no more than the guest owes in all")
    if card:
        card_checks.require_customer(provider, card)
        card_checks.accept(plan, provider.name, card, check)
    stored_card = card and msgspec.to_builtins(card) | {"provider": provider.name}
    _ask(
        tx,
        plan,
        change_id,
        asked_by=asked_by,
        reason=reason,
        total=total,
        check_in=check_in,
        card=stored_card,
        waive=waive,
    )


def cancel(
    tx: Transaction,
    plan: Plan,
    change_id: UUID,
    *,
    asked_by: str,
    reason: str = "",
    keep: int | None = None,
    version: int | None = None,
) -> None:
    """Future charges end at once. The refund waits for the outcome of a charge that is in progress."""
    _require_live(plan, version)
    _ask(tx, plan, change_id, asked_by=asked_by, reason=reason, keep=keep, cancel=True)


def plan_to_refund(tx: Transaction, latest: Plan) -> Plan:
    """The booking's latest plan that holds money. A cancelled one may have been followed by another."""
    plans = sorted(tx.filter(Plan, latest.subledger), key=attrgetter("number"), reverse=True)
    return next((plan for plan in plans if refunds.held(PlanState.load(tx, plan))), latest)


def refund(
    tx: Transaction, plan: Plan, change_id: UUID, amount: int, *, asked_by: str, reason: str, version: int | None = None
) -> None:
    """Sends the amount back at once, whatever is still open. Beyond what the plan owed already, it is waived."""
    _require_version(plan, version)
    with editing(tx, plan) as state:
        if state.running:
            raise Refused(PaymentRefusal.PAYMENT_PROCESSING, "A charge is in progress. Ask again when it has ended.")
        asked = Change(id=change_id, subledger=plan.subledger, plan=plan, version=plan.version, refund=amount)
        asked.asked_by, asked.reason = asked_by, reason
        asked.apply(plan)
        tx.save(asked)
        held, paid_by = refunds.held(state), state.payments()
        if amount > held or refunds.send(state, paid_by, amount, asked) < amount:
            for payment in paid_by:
                payments.require_no_dispute(tx, payment)
            if amount > held:
                raise Refused(PaymentRefusal.EXCEEDS_CAPTURED, f"{display(held, plan.currency)} can be refunded.")
            unit = max(routing.ADAPTERS[payment.provider].unit(plan.currency) for payment in paid_by)
            raise Invalid("amount", f"Expected a multiple of {unit} ({display(unit, plan.currency)})")
        refunds.grant(plan, amount)
        state.add_event("refunded", change=change_id, amount=amount, reason=reason)


def _idle_unpaid(state: PlanState, charge_id: UUID) -> Charge:
    _require_live(state.plan)
    if state.running:
        raise Refused(PaymentRefusal.PAYMENT_PROCESSING)
    if state.charge(charge_id) not in state.unpaid:
        raise Refused(Refusal.ALREADY_RESOLVED, f"The charge is {state.charge(charge_id).status}.")
    return state.charge(charge_id)


def retry_charge(tx: Transaction, plan: Plan, charge_id: UUID) -> None:
    with editing(tx, plan) as state:
        charge = _idle_unpaid(state, charge_id)
        if (refusal := cards.refusal(state)) == cards.CHARGED_BACK:
            raise Refused(Refusal.BLOCKED, "The guest has disputed a charge on this card. Ask for another.")
        if refusal:
            raise Refused(Refusal.BLOCKED, "The card networks forbid another try on this card.")
        if not charge.declines:
            raise Refused(Refusal.BLOCKED, "The charge has not been declined. Move it to charge it early.")
        charge.schedule(None)


def move_charge(tx: Transaction, plan: Plan, charge_id: UUID, due_at: datetime) -> None:
    with editing(tx, plan) as state:
        charge = _idle_unpaid(state, charge_id)
        if due_at.astimezone(plan.zone).date() > plan.check_in:
            raise Invalid("due_at", "It is after check-in")
        charge.schedule(None)
        charge.due_at, charge.reminded, charge.defaulted = max(due_at, clock.now()), False, False


def extend_deadline(tx: Transaction, plan: Plan, by: timedelta) -> None:
    with editing(tx, plan) as state:
        if not plan.deadline_at:
            raise Refused(Refusal.ALREADY_RESOLVED, "The plan has no deadline.")
        plan.deadline_at += by
        state.add_event("deadline_extended")


def resend_refunds(tx: Transaction, plan: Plan) -> None:
    with editing(tx, plan) as state:
        if not refunds.failed(plan, state.payments()).update(attention=""):
            raise Refused(PaymentRefusal.NOTHING_TO_REFUND, "No refund of this plan has failed.")


def note_refund_elsewhere(tx: Transaction, plan: Plan) -> None:
    """The hotel has itself paid what no card would take. It has those funds still, so nothing is posted."""
    with editing(tx, plan) as state:
        if state.running:
            raise Refused(PaymentRefusal.PAYMENT_PROCESSING)
        if not plan.refund_owed:
            raise Refused(PaymentRefusal.NOTHING_TO_REFUND, "The plan owes the guest nothing.")
        for payment in state.payments():
            payments.require_no_dispute(tx, payment)
        plan.refunded_elsewhere += plan.refund_owed
