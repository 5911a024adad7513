"""Calls to providers, and the webhooks that come back."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse

from console import timeline, wording
from console.actions import Action, Effect
from console.admin.base import RecordAdmin, admin_of
from console.admin.common import AddNote
from console.display import Code, Link, Story, Table, link, moment, words
from console.paging import Tab
from console.roles import AGENTS, Role
from core.exports import Amount
from core.money import display
from core.refusals import Refusal, Refused
from payments import inbox, services, turns
from payments.models import Operation, Payment, ProviderEvent, Step
from payments.providers.base import Kind
from wallets.models import Purchase

RESOLVERS = (Role.FINANCE, Role.OPERATOR)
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
    roles = RESOLVERS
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
    roles = (*RESOLVERS, Role.SUPPORT)

    @classmethod
    def offered(cls, target: Operation) -> bool:
        # A plan sends a failed refund again once this mark is gone, so that is asked for on the booking.
        is_owed_by_plan = target.kind == Kind.REFUND and target.status == "failed" and target.payment.product == "plan"  # type: ignore[union-attr]
        return bool(target.attention) and not target.is_open and not is_owed_by_plan

    def run(self) -> Effect:
        if not self.offered(self.target):
            raise Refused(Refusal.ALREADY_RESOLVED, "There is nothing to mark here.")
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

    def show_payment(self, row: Operation) -> Link | None:
        return link(Payment, row.payment_id, "Open the payment")

    def show_where(self, row: Operation) -> str:
        return row.attention or REFUND_PLACES.get(row.status, "")

    def story(self, request: HttpRequest, row: Operation) -> Story:
        parts = [self.show_where(row) if row.kind == Kind.REFUND else row.attention]
        if row.failure_code:
            parts.append(f"It failed: {wording.decline(row.failure_code)}")
        if row.run_at:
            parts.append(f"{words(row.provider)} is asked next on {moment(row.run_at)}.")
        subject = row.payment or row
        items = timeline.of_case(request.user, row.subledger, [subject], only=[row.id, subject.id])
        return Story(words(_named(row)), row.status, " ".join(parts).strip(), timeline=items)


class ReplayWebhook(Action):
    label = "Replay webhook"
    roles = RESOLVERS

    @classmethod
    def offered(cls, target: ProviderEvent) -> bool:
        return target.status not in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED)

    def lock(self) -> None:
        list(ProviderEvent.within(self.target.subledger).select_for_update().filter(pk=self.target.pk))

    def run(self) -> Effect:
        if not self.offered(self.target):
            raise Refused(Refusal.ALREADY_RESOLVED, f"The webhook is {self.target.status} already.")
        inbox.apply(self.target.pk)
        self.reload()
        if self.offered(self.target):
            raise Refused(Refusal.BLOCKED, f"It would still end as {self.target.status}: {self.target.problem}")
        return Effect("Applies the webhook. A dry run has just shown that it now goes through.")


class DismissWebhook(ReplayWebhook):
    label = "Dismiss webhook"

    @classmethod
    def offered(cls, target: ProviderEvent) -> bool:
        return target.status == ProviderEvent.Status.UNMATCHED

    def run(self) -> Effect:
        if not self.offered(self.target):
            raise Refused(Refusal.ALREADY_RESOLVED, "Only a webhook that matches nothing can be dismissed.")
        self.target.dismiss()
        self.target.save()
        return Effect("Takes the webhook off the work list, as being about nothing of ours. No money moves.")


@admin.register(ProviderEvent)
class ProviderEventAdmin(RecordAdmin):
    title, section, icon = "Provider webhooks", "Operations", "move_to_inbox"
    columns = ["about", "status", "provider", "payment_reference", "problem", "created_at"]
    facts = ["run_at", "notice", "id"]
    record_actions = [ReplayWebhook, DismissWebhook, AddNote]

    def show_about(self, row: ProviderEvent) -> str:
        notice = row.notice
        if "kind" in notice:
            return words(f"{notice['kind']} {notice['outcome']['result']}")
        return f"Dispute {notice['status']}" if "status" in notice else "Hold ended"

    def show_notice(self, row: ProviderEvent) -> dict[str, Any]:
        """Without what brings the cardholder through authentication, which is the cardholder's secret."""
        return {name: part | {"action": None} if name == "outcome" else part for name, part in row.notice.items()}

    def show_payment_reference(self, row: ProviderEvent) -> Link | None:
        reference = row.notice.get("payment_reference")
        return reference and Link(Code(reference), f"{reverse('admin:find')}?{urlencode({'q': reference})}")

    def story(self, request: HttpRequest, row: ProviderEvent) -> Story:
        return Story(self.show_about(row), row.status, row.problem, timeline=timeline.of_staff(row))


@admin.register(Step)
class StepAdmin(RecordAdmin):
    title, section, icon = "Payment history", "Records", "history"
    columns = ["type", "belongs_to", "provider_reference", "detail", "created_at"]
    facts = ["subject", "operation"]
    order = "-id"
