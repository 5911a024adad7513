"""The audit log, and the second person's decision on a request in it."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest

from console.kit import actions
from console.kit.actions import ACTIONS, Action, Effect
from console.kit.display import Badge, Button, Link, Story, link, list_link, may_view, words
from console.kit.records import RecordAdmin, Tab
from console.models import AccessLoss, StaffAction
from console.roles import EVERYONE, FINANCE, Role, has_role
from core.refusals import Refusal, Refused
from ops.watches import WATCHES, Watch

VOID = "so it cannot be approved. Reject it, and have it asked for again."

WATCHES.append(
    Watch(
        "Waiting approvals",
        lambda _: StaffAction.waiting(),
        "created_at",
        "Someone in finance decides.",
        alarming=False,
    )
)


def decision_on(request: StaffAction) -> StaffAction | None:
    return getattr(request, "decision", None)


class Decision(Action):
    target: StaffAction

    @classmethod
    def offered(cls, target: StaffAction) -> bool:
        return target.status == StaffAction.Status.REQUESTED and not decision_on(target)


class Approve(Decision):
    label = "Approve"
    roles = FINANCE

    def run(self) -> Effect:
        self.require_offered("This is not waiting for approval.")
        asked, kind = self.target, ACTIONS[self.target.action]
        if asked.user == self.user:
            raise Refused(Refusal.FORBIDDEN, "Nobody approves their own request.")
        if not (asked.user and has_role(asked.user, kind.roles)):
            raise Refused(Refusal.FORBIDDEN, f"The person who asked may no longer do this, {VOID}")
        if asked.access_losses != AccessLoss.count_for(asked.user):
            raise Refused(Refusal.FORBIDDEN, f"The person who asked has since lost access or had a new login, {VOID}")
        target = asked.target_class and actions.rows_with_pk(asked.target_class, asked.target_id).first()
        action = kind(target, asked.user, asked.id, asked.inputs, asked.reason)
        action.approver, action.tx = self.user, self.tx
        action.lock()
        if action.version() != asked.target_version or not action.is_valid() or action.run().sentence != asked.effect:
            raise Refused(Refusal.STALE_VERSION, f"The record has changed since the request, {VOID}")
        return Effect(f"Approves the request of {asked.user}: {asked.effect}")


class Reject(Decision):
    label = "Reject"
    roles = EVERYONE

    def run(self) -> Effect:
        self.require_offered("This is not waiting for approval.")
        if self.target.user != self.user and not has_role(self.user, FINANCE):
            raise Refused(Refusal.FORBIDDEN, "Only finance and the person who asked may reject a request.")
        return Effect(f"Rejects the request of {self.target.user}: {self.target.effect}")


@admin.register(StaffAction)
class StaffActionAdmin(RecordAdmin):
    title, section, icon = "Approvals and audit log", "", "verified_user"
    columns = ["action", "status", "amount", "user", "about", "effect", "reason", "created_at"]
    facts = ["decided_by", "id"]
    also_exported = ["decided_by", "target_model", "target_id"]
    related = ["user", "decision__user"]
    tabs = [Tab("All"), Tab("Requests", Q(status=StaffAction.Status.REQUESTED))]
    filters = ["user", "action", "target_model", "created_at__gte", "created_at__lt"]
    record_actions = [Approve, Reject]

    def visible_to(self, request: HttpRequest) -> Q:
        """A line can quote a setting, such as a blocked card's token, so it is as private as what it is about."""
        if has_role(request.user, [Role.AUDITOR]):
            return Q()
        seen = [model._meta.label_lower for model in apps.get_models() if may_view(request.user, model)]
        if has_role(request.user, FINANCE):
            return Q(user=request.user) | Q(target_model__in=[*seen, ""])
        return Q(user=request.user) | Q(target_model__in=seen, decides=None) | Q(decides__user=request.user)

    def show_status(self, row: StaffAction) -> Badge:
        if decision := decision_on(row):
            return Badge("approved" if decision.action == Approve.label else "rejected")
        return Badge("waiting" if row.status == StaffAction.Status.REQUESTED else row.status)

    def show_user(self, row: StaffAction) -> Link | str:
        return list_link(StaffAction, str(row.user), user=row.user_id) if row.user else "Command line"

    def show_about(self, row: StaffAction) -> Link | None:
        model = row.target_class
        return link(model, row.target_id, words(str(model._meta.verbose_name))) if model else None

    def show_decided_by(self, row: StaffAction) -> str | None:
        decision = decision_on(row)
        return str(decision.user) if decision else None

    def record_buttons(self, request: HttpRequest, row: Any) -> list[Button]:
        buttons = super().record_buttons(request, row)
        if row.user == request.user:
            return [button for button in buttons if button.label != Approve.label]
        return buttons if has_role(request.user, FINANCE) else []

    def story(self, request: HttpRequest, row: StaffAction) -> Story:
        return Story(sentence=row.effect)
