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
from console.models import StaffAction
from console.roles import AGENTS, MANAGERS, Role
from core.db.transaction import reading
from core.exports import Amount
from core.money import display
from core.refusals import Invalid, Refusal, Refused
from payments.models import LostCall, Operation, Payment, Step
from payments.operations import claims, findings, queue
from payments.providers.base import Kind, Outcome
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
        refunds, "Refunds", ["amount", "status", "where", "provider_reference", "bank_reference", "created_at"]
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
        queue.start(self.tx, self.tx.get(Operation, operation.id))
        return Effect(f"Asks {words(operation.provider)} about the {_named(operation)}. No money can move twice.")


class Finding(Action):
    """A person's word on what the provider did, which the provider is asked to confirm where it can be."""

    target: Operation
    roles = MANAGERS
    found: Outcome | None = None
    objection: Invalid | None = None

    def consult(self) -> None:
        if self.is_valid() and self.offered(self.target):
            try:
                self.found = findings.check_with_provider(self.target, **self.claim())
            except Invalid as invalid:
                self.objection = invalid

    def claim(self) -> dict[str, Any]:
        return {"succeeded": False}

    def effect(self, sentence: str) -> Effect:
        if self.objection:
            raise self.objection
        return Effect(sentence, Amount(self.target.amount, self.target.currency))


class Resolve(Finding):
    label = "Resolve outcome"
    finding = forms.ChoiceField(
        label="What the provider's dashboard shows",
        choices=[("", ""), ("succeeded", "It succeeded"), ("failed", "It failed, or never arrived")],
    )
    reference = forms.RegexField(
        r"^[\w-]+$", label="The provider's reference", max_length=255, required=False, strip=True
    )
    record = staticmethod(findings.resolve)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        return target.is_open

    def claim(self) -> dict[str, Any]:
        return {"succeeded": self.cleaned_data["finding"] == "succeeded", "reference": self.cleaned_data["reference"]}

    def run(self) -> Effect:
        self.require_offered("There is no outcome to give or to correct here.")
        finding, reference = self.cleaned_data["finding"], self.cleaned_data["reference"]
        self.record(self.tx, self.target, **self.claim(), reason=self.reason, found=self.found)
        return self.effect(
            f"Books the {_named(self.target)} as {finding}{f', under {reference}' if reference else ''}."
        )


class Correct(Resolve):
    label = "Correct outcome"
    record = staticmethod(findings.correct)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        """Only while a person's finding is the last word on it."""
        return (
            not (target.is_open or target.reported_at) and StaffAction.on(target).filter(action=Resolve.label).exists()
        )

    def version(self) -> str:
        return f"{self.target.status} {self.target.provider_reference}"


class SendAgain(Finding):
    label = "Send again"

    @classmethod
    def offered(cls, target: Operation) -> bool:
        with reading() as tx:
            return claims.may_be_sent_again(tx, target)

    def run(self) -> Effect:
        findings.send_again(self.tx, self.target, self.reason)
        provider = words(self.target.provider)
        return self.effect(
            f"Sends the {_named(self.target)} to {provider} again. If {provider}'s dashboard shows it already,"
            " the money moves twice."
        )


class MarkHandled(Action):
    label = "Mark as handled"
    roles = (*MANAGERS, Role.SUPPORT)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        # A plan sends a failed refund again once this mark is gone, so that is asked for on the booking.
        unrefunded = target.payment if target.kind == Kind.REFUND and target.status == "failed" else None
        is_owed_by_plan = unrefunded and unrefunded.product == "plan" and not unrefunded.rejected_by
        return bool(target.attention) and not target.is_open and not is_owed_by_plan

    def run(self) -> Effect:
        self.require_offered("There is nothing to mark here.")
        self.target.attention = ""
        self.tx.save(self.target)
        return Effect(f"Takes the {_named(self.target)} off the work list. No money moves.")


@admin.register(Operation)
class OperationAdmin(RecordAdmin):
    title, section, icon = "Provider calls", "Operations", "sync_alt"
    columns = ["amount", "kind", "status", "merchant", "provider", "provider_reference", "created_at"]
    facts = [
        "payment",
        "belongs_to",
        "bank_reference",
        "reason",
        "failure_code",
        "tries",
        "first_sent_at",
        "ended_at",
        "external",
        "id",
    ]
    tabs = [Tab("All"), Tab("Refunds", Q(kind=Kind.REFUND.value)), Tab("Payouts", Q(kind=Kind.PAYOUT.value))]
    filters = ["created_at__gte", "created_at__lt"]
    record_actions = [CheckWithProvider, Resolve, SendAgain, Correct, MarkHandled, AddNote]

    def show_where(self, row: Operation) -> str:
        return row.get_attention_display() or REFUND_PLACES.get(row.status, "")

    def story(self, request: HttpRequest, row: Operation) -> Story:
        parts = [self.show_where(row) if row.kind == Kind.REFUND else row.get_attention_display()]
        if row.failure_code and row.kind != Kind.REFUND:
            parts.append(f"It {'waits' if row.is_open else 'failed'}: {wording.decline(row.failure_code)}")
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
