"""A plan with its charges in memory, and the events that it will emit when it is saved."""

from dataclasses import dataclass, field
from datetime import date, datetime
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec

from core import clock
from core.db.transaction import Transaction
from core.events.outbox import emit
from core.fields import fill
from payments.models import Payment
from schedules import times
from schedules.models import UNPAID, Change, Charge, Plan


class PlanPayload(msgspec.Struct):
    id: UUID
    version: int
    booking: str
    merchant_id: str = msgspec.field(name="merchant")
    status: str
    currency: str
    total: int
    paid: int
    refunded: int
    open: int
    waived: int
    disputed: int
    refund_owed: int
    check_in: date
    time_zone: str
    deadline_at: datetime | None


class ChargePayload(msgspec.Struct):
    id: UUID
    amount: int
    due_at: datetime
    status: str
    failure_code: str
    next_attempt_at: datetime | None


@dataclass
class PlanState:
    tx: Transaction
    plan: Plan
    charges: list[Charge]
    pending_events: list[tuple[str, Charge | None, dict[str, Any]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._facts_before = self._facts()

    @classmethod
    def load(cls, tx: Transaction, plan: Plan) -> "PlanState":
        return cls(tx, plan, sorted(tx.filter(Charge, plan.subledger, plan_id=plan.id), key=attrgetter("position")))

    @property
    def running(self) -> Charge | None:
        return next((charge for charge in self.charges if charge.status == Charge.Status.IN_PROGRESS), None)

    @property
    def unpaid(self) -> list[Charge]:
        return sorted((charge for charge in self.charges if charge.status in UNPAID), key=lambda charge: charge.due_at)

    @property
    def defaulted(self) -> list[Charge]:
        """The charges that have failed for good and are still owed, though another attempt may be under way."""
        owed = [*self.unpaid, *filter(None, [self.running])] if self.plan.is_live else []
        return [charge for charge in owed if charge.defaulted]

    @property
    def before(self) -> PlanPayload:
        """The plan as it was loaded."""
        return self._facts_before[0]

    @property
    def to_remind(self) -> list[Charge]:
        now = clock.now()
        return [charge for charge in self.unpaid if not charge.reminded and charge.due_at > now]

    def charge(self, charge_id: UUID | None) -> Charge:
        return next(charge for charge in self.charges if charge.id == charge_id)

    def payments(self) -> list[Payment]:
        """The attempts whose money is the plan's. What a rejected card paid goes back by itself."""
        return [payment for payment in self.attempts() if not payment.rejected_by]

    def attempts(self) -> list[Payment]:
        """Every attempt at every charge, oldest first."""
        attempts = self.tx.filter(Payment, self.plan.subledger, owner={charge.id for charge in self.charges})
        return sorted(attempts, key=attrgetter("created_at"))

    def pending_changes(self) -> list[Change]:
        changes = self.tx.filter(Change, self.plan.subledger, plan_id=self.plan.id, status=Change.Status.PENDING)
        return sorted(changes, key=attrgetter("version"))

    def has_card_waiting(self) -> bool:
        return any(change.card for change in self.pending_changes())

    def is_staying_by(self, moment: datetime) -> bool:
        """Whether the stay has begun by then. A guest who has never paid anything is not taken to have come."""
        return moment > times.stay_begins_at(self.plan) and any(payment.authorized for payment in self.payments())

    def add_event(self, event_type: str, charge: Charge | None = None, **data: Any) -> None:
        self.pending_events.append((f"plan.{event_type}", charge, data))

    def _facts(self) -> tuple[PlanPayload, list[object]]:
        return fill(PlanPayload, self.plan), list(map(attrgetter(*ChargePayload.__struct_fields__), self.charges))

    def save(self) -> None:
        plan = self.plan
        # A reminder changes nothing, so it makes no client's version stale.
        if any(event_type != "plan.charge_upcoming" for event_type, _, _ in self.pending_events):
            plan.version += 1
        elif self._facts() != self._facts_before:
            plan.version += 1
            self.add_event("updated")
        for record in (plan, *self.charges):
            self.tx.save(record)
        facts = msgspec.to_builtins(fill(PlanPayload, plan))
        for event_type, charge, data in self.pending_events:
            if event_type == "plan.card_needed" and plan.status != Plan.Status.PAST_DUE:
                continue  # A change that waited for the charge has made the card needless.
            about = {"charge": fill(ChargePayload, charge)} if charge else {}
            emit(self.tx, plan.subledger, event_type, facts | about | data, merchant=plan.merchant_id)
