from collections.abc import Iterator
from functools import partial

from django.contrib import admin
from django.http import HttpRequest

from console.admin.operations.provider_calls import refunds_table
from console.admin.support import booking_actions as do
from console.admin.support.booking_actions import reading_plan
from console.kit import timeline, wording
from console.kit.common_actions import AddNote
from console.kit.display import Badge, Reference, Story, Table, link, moment, words
from console.kit.records import RecordAdmin
from console.kit.timeline import Item
from core.exports import Amount
from core.money import display
from payments.models import Operation, Payment
from payments.providers.base import Kind
from schedules.models import Change, Charge, Plan
from schedules.refunds import duplicates
from schedules.state import PlanState


def _part(state: PlanState, charge: Charge) -> str:
    return f"Part {state.charges.index(charge) + 1}"


def standing(state: PlanState) -> str:
    plan, charge = state.plan, state.running or next(iter(state.unpaid), None)
    money = partial(display, currency=plan.currency)
    owed = f" {money(plan.refund_owed)} is still owed to the guest." if plan.refund_owed else ""
    owed += f" The guest has disputed {money(plan.disputed)}." if plan.disputed else ""
    if plan.status == Plan.Status.CANCELLED:
        if state.running:
            return "Cancelled. The refund waits for the outcome of a charge that is in progress."
        kept = plan.paid - plan.refunded
        return f"Cancelled. {money(plan.refunded)} goes back to the guest, and the hotel keeps {money(kept)}.{owed}"
    if not charge:
        return f"Nothing more is due.{owed}" if plan.is_live else "The first payment failed, so nothing is booked."
    part = f"{_part(state, charge)}, {money(charge.amount)},"
    if plan.status == Plan.Status.DECLINED:
        return f"{part} was declined: {wording.decline(charge.failure_code)} Nothing more is charged."
    if state.running:
        who = "the guest to confirm it" if plan.status == Plan.Status.REQUIRES_ACTION else "the provider's answer"
        return f"{part} is waiting for {who}. No other charge starts until then.{owed}"
    parts = [f"{part} was declined: {wording.decline(charge.failure_code)}"] if charge.declines else []
    if charge.next_attempt_at:
        when = f"on {moment(charge.next_attempt_at, plan.zone)}, hotel time."
        parts.append(f"The next try is {when}" if parts else f"{part} will be charged {when}")
    if plan.deadline_at and not state.is_staying_by(plan.deadline_at):
        parts.append(
            f"The booking cancels on {moment(plan.deadline_at, plan.zone)}, hotel time, unless the card is updated."
        )
    elif plan.status == Plan.Status.PAST_DUE:
        parts.append(f"The booking stands, and {money(plan.open)} stays owed until it is paid or waived.")
    return " ".join(parts) + owed


def _changes(plan: Plan) -> Iterator[Item]:
    yield Item(plan.created_at, "plan", "Plan made", tone="info")
    for change in Change.within(plan.subledger).filter(plan=plan).order_by("-created_at")[: timeline.SHOWN]:
        title = [f"Changed by {change.asked_by}", *[Badge(change.status)] * (change.status != Change.Status.APPLIED)]
        reason = f" “{change.reason}”" if change.reason else ""
        yield Item(change.created_at, "plan", title, f"{change.described(plan.currency)}.{reason}", "info")


def _attempts(state: PlanState, payments: list[Payment]) -> Table:
    """Settles a claim of being charged twice: two parts, or one part that was really charged twice."""
    rows, twice = [], duplicates(state, state.payments())
    for payment in payments:
        seen = wording.on_statement(payment) + (": a duplicate" if payment in twice else "")
        part = link(Payment, payment.id, _part(state, state.charge(payment.owner)))
        amount = Amount(payment.amount, payment.currency)
        rows.append(
            [part, amount, Badge(payment.status), seen, Reference(payment.provider_reference), payment.created_at]
        )
    return Table("Attempts", ["For", "Amount", "Status", "On the statement", "Provider reference", "Tried"], rows)


@admin.register(Plan)
class PlanAdmin(RecordAdmin):
    title, section, icon = "Bookings", "", "hotel"
    columns = ["booking", "status", "total", "paid", "refunded", "open", "merchant", "check_in", "deadline_at"]
    facts = ["time_zone", "policy", "fee_bps", "settlement_days", "provider", "created_at", "version", "id"]
    money_fields = ["total", "paid", "refunded", "open"]
    headings = {"open": "Still due", "check_in": "Check-in"}
    filters = ["created_at__gte", "created_at__lt"]
    record_actions = [
        do.RetryCharge,
        do.ReplaceCard,
        do.ExtendDeadline,
        do.MoveCharge,
        do.ResendRefunds,
        do.NoteRefundElsewhere,
        do.RefundBooking,
        do.Waive,
        do.CancelBooking,
        AddNote,
    ]

    def show_deadline_at(self, row: Plan) -> str | None:
        return moment(row.deadline_at, row.zone) if row.deadline_at else None

    def show_policy(self, row: Plan) -> str:
        return row.policy_in_words

    def story(self, request: HttpRequest, row: Plan) -> Story:
        with reading_plan(row) as state:
            return self._story(request, row, state)

    def _story(self, request: HttpRequest, row: Plan, state: PlanState) -> Story:
        payments = state.attempts()
        parts = [
            [_part(state, charge), Amount(charge.amount, row.currency), Badge(charge.status), charge.due_at]
            for charge in state.charges
        ]
        refunds = Operation.within(row.subledger).filter(payment__in=payments, kind=Kind.REFUND).order_by("created_at")
        others = Plan.within(row.subledger).exclude(pk=row.pk).order_by("number")
        tables = [
            Table("Schedule", ["Part", "Amount", "Status", "Due, hotel time"], parts),
            _attempts(state, payments),
            refunds_table(refunds),
            self.table(others, "Other plans of this booking", ["created_at", "status", "total", "paid"]),
        ]
        figures = {"Total": row.total, "Paid": row.paid, "Refunded": row.refunded, "Still due": row.open}
        figures |= {words(name): getattr(row, name) for name in ("waived", "disputed") if getattr(row, name)}
        return Story(
            sentence=standing(state),
            figures={name: Amount(amount, row.currency) for name, amount in figures.items()},
            tables=tables,
            timeline=timeline.of_case(request.user, row.subledger, payments, more=_changes(row)),
            zone=row.zone,
        )


@admin.register(Charge)
class ChargeAdmin(RecordAdmin):
    title, section, icon = "Booking charges", "Records", "event_repeat"
    columns = ["amount", "status", "plan", "attempts", "failure_code", "provider", "due_at"]
    facts = ["retry_at", "id"]
    headings = {"plan": "Booking"}
    related = ["plan"]
    currency_from = "plan.currency"

    def story(self, request: HttpRequest, row: Charge) -> Story:
        with reading_plan(row.plan) as state:
            return Story(f"{_part(state, row)} of {row.plan}", standing(state), zone=row.plan.zone)


@admin.register(Change)
class ChangeAdmin(RecordAdmin):
    title, section, icon = "Booking changes", "Records", "edit_calendar"
    columns = ["change", "status", "plan", "asked_by", "reason", "created_at"]
    headings = {"plan": "Booking"}
    related = ["plan"]

    def show_change(self, row: Change) -> str:
        return row.described(row.plan.currency)
