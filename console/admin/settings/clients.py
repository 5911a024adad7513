"""The services that call the API, their keys, and their requests."""

from datetime import timedelta

from django import forms
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest

from console import search
from console.kit.actions import Action, Effect
from console.kit.common_actions import saving
from console.kit.display import Badge, Link, Story, Table, link, words
from console.kit.records import RecordAdmin
from console.roles import OPERATORS, Role
from core import clock
from core.api.clients import issue_key
from core.models import Client, Request, api_scopes
from core.refusals import reasons_by_code

CLIENT = ["name", "scopes", "merchant"]


class ClientForm(forms.ModelForm):
    scopes = forms.MultipleChoiceField(choices=api_scopes, widget=forms.CheckboxSelectMultiple)


class RevokeKeys(Action):
    label = "Revoke keys"
    roles = OPERATORS

    def revoke(self, hours: int) -> int:
        end = clock.now() + timedelta(hours=hours)
        keys = self.target.keys.filter(Q(revoked_at=None) | Q(revoked_at__gt=end))
        for key in keys:
            key.revoked_at = end
            key.save()  # Unlike an update, this makes the process forget the key at once.
        return len(keys)

    def run(self) -> Effect:
        return Effect(f"Stops all of the client's keys at once: {self.revoke(0)} in force.")


class IssueKey(RevokeKeys):
    label = "Issue or rotate key"
    hours = forms.IntegerField(label="Hours for which older keys go on working", min_value=0, max_value=720, initial=24)

    def run(self) -> Effect:
        hours = self.cleaned_data["hours"]
        older = f" Older keys stop in {hours} hours." if self.revoke(hours) else ""
        return Effect(f"Issues a new key.{older}", secret=issue_key(self.target))


@admin.register(Client)
class ClientAdmin(RecordAdmin):
    title, section, icon = "API clients", "Settings", "key"
    roles = (Role.OPERATOR, Role.AUDITOR)
    columns = CLIENT
    order = "name"
    list_actions = [saving("Add client", Client, CLIENT, OPERATORS, form=ClientForm)]
    record_actions = [IssueKey, RevokeKeys, saving("Edit client", Client, CLIENT, OPERATORS, form=ClientForm)]

    def show_scopes(self, row: Client) -> str:
        return ", ".join(row.scopes)

    def story(self, request: HttpRequest, row: Client) -> Story:
        rows = []
        for key in row.keys.order_by("-created_at")[:50]:
            status = "revoked" if key.revoked_at and key.revoked_at <= clock.now() else "active"
            rows.append([str(key), Badge(status), key.created_at, key.revoked_at])
        return Story(tables=[Table("Keys", ["Key", "Status", "Issued", "Stops"], rows)])


@admin.register(Request)
class RequestAdmin(RecordAdmin):
    title, section, icon = "API requests", "Records", "api"
    columns = ["key", "status", "client", "belongs_to", "created_at"]
    facts = ["refusal", "record", "id"]
    headings = {"key": "Idempotency key"}
    related = ["client"]
    order = "id"  # Requests have no index by time. Search finds a request by its key.

    def show_status(self, row: Request) -> Badge:
        return Badge("declined" if row.refusal else "done")

    def show_record(self, row: Request) -> Link | None:
        made = search.find(str(row.pk))[0]
        return None if made == row else link(type(made), made.pk, words(str(made._meta.verbose_name)))

    def story(self, request: HttpRequest, row: Request) -> Story:
        said = row.refusal and f"Refused, and nothing moved. {row.reply or reasons_by_code()[row.refusal].title}"
        return Story(sentence=said)
