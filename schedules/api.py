from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Any
from uuid import UUID

import msgspec

from core.api.clients import require_merchant, sees
from core.api.routing import ApiRequest, Routes, found
from core.db.transaction import Transaction, reading
from core.fields import Amount, AmountOrZero, Body, Name, Text, fill
from core.ids import random_id
from core.refusals import Invalid, Refusal, Refused
from payments.api.merchants import merchant_for
from payments.risk import paying_with
from payments.routing import Card
from schedules import card_checks, services, terms
from schedules.models import Change, Plan, booking_subledger
from schedules.state import ChargePayload, PlanPayload, PlanState

route = Routes("plans")
Version = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class NewChange(Body):
    total: Amount | None = None
    check_in: date | None = None
    card: Card | None = None
    version: Version | None = None


class Cancellation(Body):
    reason: Text | None = None
    keep: AmountOrZero | None = None
    version: Version | None = None


class PlanRefund(Body):
    amount: Amount
    reason: Text
    plan: UUID | None = None
    version: Version | None = None


class AttemptView(msgspec.Struct):
    id: UUID = msgspec.field(name="payment")
    created_at: datetime
    amount: int
    status: str
    failure_code: str
    provider: str
    provider_reference: str
    refunded: int
    disputed: int
    action: dict[str, Any] | None


class ChargeView(ChargePayload):
    attempts: list[AttemptView]


class PendingChange(msgspec.Struct):
    id: UUID
    created_at: datetime
    total: int | None
    check_in: date | None
    new_card: bool
    cancel: bool
    keep: int | None


class PlanView(PlanPayload):
    created_at: datetime
    charges: list[ChargeView]
    pending_changes: list[PendingChange]

    @property
    def processing(self) -> bool:
        return self.status == Plan.Status.PROCESSING


class PlannedCharge(msgspec.Struct):
    amount: int
    due_at: datetime


class Preview(msgspec.Struct):
    total: int
    currency: str
    charges: list[PlannedCharge]


def _show(tx: Transaction, plan_id: UUID) -> PlanView:
    state = PlanState.load(tx, tx.get(Plan, plan_id))
    payments, pending = state.attempts(), state.pending_changes()
    charges = [
        fill(
            ChargeView,
            charge,
            attempts=[fill(AttemptView, paid) for paid in payments if paid.owner == charge.id],
        )
        for charge in state.charges
    ]
    pending_changes = [fill(PendingChange, change, new_card=bool(change.card)) for change in pending]
    return fill(PlanView, state.plan, charges=charges, pending_changes=pending_changes)


def _visible(tx: Transaction, call: ApiRequest, booking: str) -> Plan:
    plan = found(Plan.latest_for(tx, booking))
    return found(plan if sees(call.client, plan.merchant_id) else None)


def _change(call: ApiRequest, booking: str, act: Callable[[Transaction, Plan, UUID], None]) -> PlanView:
    if call.client.merchant:  # Here too, since a repeat gets its stored reply without `act`.
        others = Plan.within(booking_subledger(booking).id).exclude(merchant=call.client.merchant)
        if others.exists():
            raise Refused(Refusal.NOT_FOUND)
    return call.once(
        booking_subledger(booking),
        lambda tx, change_id: act(tx, _visible(tx, call, booking), change_id),
        lambda tx, change_id: _show(tx, tx.get(Change, change_id).plan_id),
        wait=True,
    )


@route("POST", "plans", 201, keyed=True, fingerprint="create_plan")
def create_plan(call: ApiRequest, body: terms.Terms) -> PlanView:
    """Charges what is due now before it answers. If that is declined, so is the plan."""
    require_merchant(call.client, body.merchant)
    return card_checks.asking_if_needed(
        lambda check: call.once(
            booking_subledger(body.booking),
            lambda tx, plan_id: services.create(tx, plan_id, body, merchant_for(tx, call, body.merchant), check),
            _show,
            wait=True,
            **paying_with(body.card),
        )
    )


@route("POST", "plans/preview")
def preview_plan(call: ApiRequest, body: terms.Terms) -> Preview:
    """The charges that these terms would make. Stores nothing."""
    with reading() as tx:
        state = terms.draft(tx, random_id(0), body, merchant_for(tx, call, body.merchant))
    return Preview(body.total, body.currency, [fill(PlannedCharge, charge) for charge in state.charges])


@route("GET", "plans/<booking>")
def get_plan(call: ApiRequest, booking: Name) -> PlanView:
    """The booking's latest plan."""
    with reading() as tx:
        return _show(tx, _visible(tx, call, booking).id)


@route("POST", "plans/<booking>/changes", keyed=True, fingerprint="change_plan")
def change_plan(call: ApiRequest, booking: Name, body: NewChange) -> PlanView:
    """A change that meets a charge in progress shows in `pending_changes` until that charge ends."""
    if not (body.total or body.check_in or body.card):
        raise Invalid("body", "Expected at least one of `total`, `check_in` and `card`")
    asked: dict[str, Any] = msgspec.structs.asdict(body) | {"asked_by": call.client.name}
    return card_checks.asking_if_needed(
        lambda check: _change(call, booking, lambda tx, plan, id_: services.change(tx, plan, id_, check=check, **asked))
    )


@route("POST", "plans/<booking>/cancel", keyed=True, fingerprint="cancel_plan")
def cancel_plan(call: ApiRequest, booking: Name, body: Cancellation) -> PlanView:
    """Refunds what the policy, or `keep`, does not leave to the hotel. Nothing is charged afterwards."""
    asked: dict[str, Any] = msgspec.structs.asdict(body) | {"reason": body.reason or ""}
    return _change(
        call, booking, lambda tx, plan, id_: services.cancel(tx, plan, id_, asked_by=call.client.name, **asked)
    )


@route("POST", "plans/<booking>/refunds", keyed=True, fingerprint="refund_plan")
def refund_plan(call: ApiRequest, booking: Name, body: PlanRefund) -> PlanView:
    """Gives money back at once, and never charges it again. By default, from the latest plan that holds any."""

    def refund(tx: Transaction, latest: Plan, change_id: UUID) -> None:
        plan = found(next(iter(tx.filter(Plan, latest.subledger, id=body.plan)), None)) if body.plan else None
        asked: dict[str, Any] = {"asked_by": call.client.name, "reason": body.reason, "version": body.version}
        services.refund(tx, plan or services.plan_to_refund(tx, latest), change_id, body.amount, **asked)

    return _change(call, booking, refund)
