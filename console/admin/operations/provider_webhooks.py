"""The webhooks that providers send us."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from console.kit.actions import Action, Effect
from console.kit.common_actions import AddNote
from console.kit.display import Link, Reference, Story, search_link, words
from console.kit.records import RecordAdmin
from console.roles import MANAGERS
from core.refusals import Refusal, Refused
from payments.models import ProviderEvent
from payments.webhooks import inbox


class ReplayWebhook(Action):
    label = "Replay webhook"
    roles = MANAGERS

    @classmethod
    def offered(cls, target: ProviderEvent) -> bool:
        return target.status not in (ProviderEvent.Status.APPLIED, ProviderEvent.Status.DISMISSED)

    def lock(self) -> None:
        self.target = ProviderEvent.with_id(self.target.pk).select_for_update().first()

    def run(self) -> Effect:
        self.require_offered(f"The webhook is {self.target.status} already.")
        inbox.apply(self.tx, self.target.pk)
        self.lock()
        if self.offered(self.target):
            problem = self.target.problem or "No payment or payout has this reference."
            raise Refused(Refusal.BLOCKED, f"It would still end as {self.target.status}: {problem}")
        return Effect("Applies the webhook. A dry run has just shown that it now goes through.")


class DismissWebhook(ReplayWebhook):
    label = "Dismiss webhook"

    @classmethod
    def offered(cls, target: ProviderEvent) -> bool:
        return target.status in (ProviderEvent.Status.UNMATCHED, ProviderEvent.Status.FAILED)

    def run(self) -> Effect:
        self.require_offered("Only a webhook that could not be applied can be dismissed.")
        self.target.dismiss()
        self.target.save()
        return Effect("Takes the webhook off the work list. No money moves: if any did, a settlement report shows it.")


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
        if "status" in notice:
            return f"Dispute {notice['status']}"
        names = {"HoldEnded": "Hold ended", "HoldChanged": "Hold changed", "ReportReady": "Report ready"}
        return names.get(notice["type"], "Not understood")

    def show_notice(self, row: ProviderEvent) -> dict[str, Any]:
        """Without what brings the cardholder through authentication, which is the cardholder's secret."""
        return {name: part | {"action": None} if name == "outcome" else part for name, part in row.notice.items()}

    def show_payment_reference(self, row: ProviderEvent) -> Link | None:
        reference = row.notice.get("payment_reference")
        return reference and search_link(Reference(reference), reference)

    def story(self, request: HttpRequest, row: ProviderEvent) -> Story:
        return Story(sentence=row.problem)
