"""Calls to providers, and the history that they leave."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest
from django.utils.text import capfirst

from console.kit import timeline, wording
from console.kit.actions import Action, Effect
from console.kit.common_actions import AddNote
from console.kit.display import Story, Table, moment, words
from console.kit.records import RecordAdmin, Tab, admin_of
from console.roles import AGENTS, MANAGERS, Role
from core.exports import Amount
from core.money import display
from core.refusals import Refusal, Refused
from payments import services, turns
from payments.models import LostCall, Operation, Payment, Step
from payments.providers.base import Kind
from wallets.models import Purchase

REFUND_PLACES = {
    "queued": "About to be sent to the provider.",
    "unknown": "Sent. The provider has not answered yet.",
    "pending": "Accepted by the provider, and on its way to the bank.",
    "succeeded": "Sent to the bank, which can take ten days to show it.",
    "failed": "It did not reach the card.",
}


def _named(operation: Operation) -> str:
    kind = "authorization" if operation.kind == Kind.AUTHORIZE else operation.kind
    return f"{kind} of {display(operation.amount, operation.currency)}"


def refunds_table(refunds: Iterable[Operation]) -> Table:
    return admin_of(Operation).table(
        refunds, "Refunds", ["amount", "status", "where", "provider_reference", "created_at"]
    )


class CheckWithProvider(Action):
    label = "Check with provider"
    roles = (*AGENTS, Role.OPERATOR)

    @staticmethod
    def unanswered(target: Operation | Payment | Purchase) -> Operation | None:
        whose = (
            Q(pk=target.pk) if isinstance(target, Operation) else Q(payment=getattr(target, "payment_id", target.pk))
        )
        return Operation.within(target.subledger).filter(whose).exclude(run_at=None).order_by("position").first()

    @classmethod
    def offered(cls, target: Any) -> bool:
        return bool(cls.unanswered(target))

    def run(self) -> Effect:
        operation = self.unanswered(self.target)
        if not operation:
            raise Refused(Refusal.ALREADY_RESOLVED)
        turns.start(operation)
        return Effect(f"Asks {words(operation.provider)} about the {_named(operation)}. No money can move twice.")


class Resolve(Action):
    label = "Resolve outcome"
    roles = MANAGERS
    finding = forms.ChoiceField(
        label="What the provider's dashboard shows",
        choices=[("", ""), ("succeeded", "It succeeded"), ("failed", "It failed, or never arrived")],
    )
    reference = forms.CharField(label="The provider's reference", max_length=255, required=False)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        return target.is_open

    def run(self) -> Effect:
        operation, finding, reference = self.target, self.cleaned_data["finding"], self.cleaned_data["reference"]
        services.resolve(operation, succeeded=finding == "succeeded", reference=reference, reason=self.reason)
        sentence = f"Books the {_named(operation)} as {finding}{f', under {reference}' if reference else ''}."
        return Effect(sentence, Amount(operation.amount, operation.currency))


class MarkHandled(Action):
    label = "Mark as handled"
    roles = (*MANAGERS, Role.SUPPORT)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        # A plan sends a failed refund again once this mark is gone, so that is asked for on the booking.
        is_owed_by_plan = target.kind == Kind.REFUND and target.status == "failed" and target.payment.product == "plan"  # type: ignore[union-attr]
        return bool(target.attention) and not target.is_open and not is_owed_by_plan

    def run(self) -> Effect:
        self.require_offered("There is nothing to mark here.")
        Operation.within(self.target.subledger).filter(pk=self.target.pk).update(attention="")
        return Effect(f"Takes the {_named(self.target)} off the work list. No money moves.")


@admin.register(Operation)
class OperationAdmin(RecordAdmin):
    title, section, icon = "Provider calls", "Operations", "sync_alt"
    columns = ["amount", "kind", "status", "merchant", "provider", "provider_reference", "created_at"]
    facts = ["payment", "belongs_to", "reason", "failure_code", "tries", "first_sent_at", "ended_at", "external", "id"]
    tabs = [Tab("All"), Tab("Refunds", Q(kind=Kind.REFUND.value)), Tab("Payouts", Q(kind=Kind.PAYOUT.value))]
    filters = ["created_at__gte", "created_at__lt"]
    record_actions = [CheckWithProvider, Resolve, MarkHandled, AddNote]

    def show_where(self, row: Operation) -> str:
        return row.get_attention_display() or REFUND_PLACES.get(row.status, "")

    def story(self, request: HttpRequest, row: Operation) -> Story:
        parts = [self.show_where(row) if row.kind == Kind.REFUND else row.get_attention_display()]
        if row.failure_code and row.kind != Kind.REFUND:
            parts.append(f"It failed: {wording.decline(row.failure_code)}")
        if row.run_at:
            parts.append(f"{words(row.provider)} is asked next on {moment(row.run_at)}.")
        subject = row.payment or row
        items = timeline.of_case(request.user, row.subledger, [subject], only=[row.id, subject.id])
        return Story(capfirst(_named(row)), " ".join(parts).strip(), timeline=items)


@admin.register(Step)
class StepAdmin(RecordAdmin):
    title, section, icon = "Payment history", "Records", "history"
    columns = ["type", "belongs_to", "provider_reference", "detail", "created_at"]
    facts = ["subject", "operation"]
    order = "-id"


@admin.register(LostCall)
class LostCallAdmin(RecordAdmin):
    title, section, icon = "Calls lost in a restore", "Records", "settings_backup_restore"
    columns = ["id", "created_at"]
    headings = {"created_at": "Sent after"}
    order = "id"
