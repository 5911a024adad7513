from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from django import forms

from console.kit.actions import Action, Effect, MoneyField
from console.kit.display import moment
from console.roles import AGENTS, MANAGERS
from core import clock, fields
from core.card_numbers import refuse_card_numbers
from core.db.transaction import reading
from core.exports import Amount
from core.money import display, to_major
from core.refusals import Invalid, Refusal, Refused
from payments.models.merchants import ProviderName
from payments.providers.base import UNANSWERED
from payments.refusals import PaymentRefusal
from payments.routing import Card
from schedules import card_checks, cards, refunds, services
from schedules.models import Charge, Plan
from schedules.state import PlanState


@contextmanager
def reading_plan(plan: Plan) -> Iterator[PlanState]:
    with reading() as tx:
        yield PlanState.load(tx, plan)


def next_charge(state: PlanState) -> Charge | None:
    """The one that staff may retry or move, which is none while an outcome is unknown."""
    return next(iter(state.unpaid), None) if state.plan.is_live and not state.running else None


class PlanAction(Action):
    target: Plan
    roles = AGENTS

    @classmethod
    def offered(cls, target: Plan) -> bool:
        return target.is_live

    @property
    def state(self) -> PlanState:
        return PlanState.load(self.tx, self.target)

    def money(self, amount: int) -> str:
        return display(amount, self.target.currency)

    def charge(self) -> Charge:
        if charge := next_charge(self.state):
            return charge
        raise Refused(PaymentRefusal.PAYMENT_PROCESSING, "No charge is waiting, or the last one has no outcome yet.")


class RetryCharge(PlanAction):
    label = "Retry now"

    @classmethod
    def offered(cls, target: Plan) -> bool:
        with reading_plan(target) as state:
            charge = next_charge(state)
            return bool(charge and charge.declines and not cards.refusal(state))

    def run(self) -> Effect:
        charge = self.charge()
        services.retry_charge(self.tx, self.target, charge.id)
        return Effect(f"Tries the card again for {self.money(charge.amount)}.")


class ReplaceCard(PlanAction):
    label = "Use another card"
    provider = forms.ChoiceField(choices=ProviderName.choices)
    token = forms.CharField(
        max_length=255, validators=[refuse_card_numbers], help_text="Of a card that the guest saved at the provider."
    )
    customer = forms.CharField(max_length=255, required=False, validators=[refuse_card_numbers])
    check = UNANSWERED

    @classmethod
    def offered(cls, target: Plan) -> bool:
        return target.status == Plan.Status.PAST_DUE

    @classmethod
    def suggest(cls, target: Plan) -> dict[str, Any]:
        return {"provider": target.provider, "customer": target.customer}

    def card(self) -> Card:
        return fields.convert({name: value for name, value in self.cleaned_data.items() if value}, Card, "card")

    def consult(self) -> None:
        if self.is_valid() and self.offered(self.target):
            with suppress(Invalid):  # `run` reports it.
                self.check = card_checks.ask(self.cleaned_data["provider"], self.card(), self.target.currency)

    def run(self) -> Effect:
        self.require_offered("The booking is not past due.")
        plan, charge = self.target, self.charge()
        services.change(
            self.tx, plan, self.id, asked_by=self.user.username, card=self.card(), check=self.check, reason=self.reason
        )
        if cards.refusal(self.state):
            raise Refused(Refusal.BLOCKED, "This card may not be charged again for this booking.")
        return Effect(f"Tries the new card for {self.money(charge.amount)}, and uses it from then on.")


class MoveCharge(PlanAction):
    label = "Move next charge"
    due_at = forms.DateTimeField(
        label="New time, by the hotel's clock", widget=forms.DateTimeInput({"type": "datetime-local"})
    )

    @classmethod
    def offered(cls, target: Plan) -> bool:
        with reading_plan(target) as state:
            return bool(next_charge(state))

    def run(self) -> Effect:
        charge, zone = self.charge(), self.target.zone
        due_at = self.cleaned_data["due_at"].replace(tzinfo=zone)
        if not 2000 < due_at.year < 3000:
            raise Invalid("due_at", "Expected a time before check-in")
        services.move_charge(self.tx, self.target, charge.id, due_at)
        when = f"on {moment(due_at, zone)}" if due_at > clock.now() else "at once"
        return Effect(f"Charges {self.money(charge.amount)} {when}.")


class ExtendDeadline(PlanAction):
    label = "Extend deadline"
    hours = forms.IntegerField(min_value=1, max_value=14 * 24, initial=48)

    @classmethod
    def offered(cls, target: Plan) -> bool:
        return bool(target.deadline_at)

    def run(self) -> Effect:
        plan = self.target
        services.extend_deadline(self.tx, plan, timedelta(hours=self.cleaned_data["hours"]))
        until = f"Gives the guest until {moment(plan.deadline_at, plan.zone)}, hotel time."  # type: ignore[arg-type]
        stands = " The stay has begun by then, so the booking is no longer cancelled."
        return Effect(until + stands * self.state.is_staying_by(plan.deadline_at))  # type: ignore[arg-type]


class Waive(PlanAction):
    label = "Waive"
    amount = MoneyField()

    @classmethod
    def suggest(cls, target: Plan) -> dict[str, Any]:
        return {"amount": to_major(target.open, target.currency) or None}

    def run(self) -> Effect:
        plan, amount, refunded = self.target, self.minor("amount", self.target.currency), self.target.refunded
        services.change(self.tx, plan, self.id, asked_by=self.user.username, waive=amount, reason=self.reason)
        back = f", and refunds {self.money(plan.refunded - refunded)}" if plan.refunded > refunded else ""
        sentence = f"Waives {self.money(amount)}{back}. {self.money(plan.open)} is then still due."
        return Effect(sentence, Amount(amount, plan.currency))


class RefundBooking(PlanAction):
    label = "Refund guest"
    amount = MoneyField()

    @classmethod
    def offered(cls, target: Plan) -> bool:
        with reading_plan(target) as state:
            return bool(refunds.held(state))

    def run(self) -> Effect:
        plan, amount = self.target, self.minor("amount", self.target.currency)
        services.refund(self.tx, plan, self.id, amount, asked_by=self.user.username, reason=self.reason)
        due = f" {self.money(plan.open)} is still due." if plan.open else ""
        sentence = f"Refunds {self.money(amount)} to the card, and never charges it again.{due}"
        return Effect(sentence, Amount(amount, plan.currency))


class CancelBooking(PlanAction):
    label = "Cancel booking"
    keep = MoneyField(label="The hotel keeps", required=False, help_text="Leave it empty to follow the policy.")

    def run(self) -> Effect:
        plan, refunded, keep = self.target, self.target.refunded, self.cleaned_data["keep"]
        keep = self.minor("keep", plan.currency) if keep else None if keep is None else 0
        services.cancel(self.tx, plan, self.id, asked_by=self.user.username, reason=self.reason, keep=keep)
        if running := self.state.running:
            kept = "what the policy allows" if keep is None else f"up to {self.money(keep)}"
            return Effect(
                f"Cancels the booking. The refund waits for the charge of {self.money(running.amount)} that is in"
                f" progress, and the hotel then keeps {kept}.",
                Amount(plan.paid - refunded + running.amount, plan.currency),
            )
        refund = plan.refunded - refunded
        return Effect(
            f"Cancels the booking and refunds {self.money(refund)}."
            f" The hotel keeps {self.money(plan.paid - plan.refunded)}, and nothing more is charged.",
            Amount(refund, plan.currency),
        )


class ResendRefunds(PlanAction):
    label = "Send refund again"

    @classmethod
    def offered(cls, target: Plan) -> bool:
        with reading_plan(target) as state:
            return bool(target.refund_owed) and refunds.failed(target, state.payments()).exists()

    def run(self) -> Effect:
        owed = self.target.refund_owed
        services.resend_refunds(self.tx, self.target)
        return Effect(
            f"Sends {self.money(owed - self.target.refund_owed)}, which the guest is owed, to the card again."
        )


class NoteRefundElsewhere(PlanAction):
    label = "Refunded another way"
    roles = MANAGERS

    @classmethod
    def offered(cls, target: Plan) -> bool:
        return bool(target.refund_owed)

    def run(self) -> Effect:
        owed = Amount(self.target.refund_owed, self.target.currency)
        services.note_refund_elsewhere(self.tx, self.target)
        return Effect(f"Notes that the hotel has itself paid the guest {display(*owed)}. No money moves here.", owed)
