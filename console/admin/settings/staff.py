from axes.utils import reset
from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group, User

from console import login
from console.kit.actions import Action, Effect
from console.kit.common_actions import saving
from console.kit.display import Badge, Link, list_link
from console.kit.records import RecordAdmin
from console.models import StaffAction
from console.roles import SUPERUSERS_ONLY, Role


class AccessForm(forms.ModelForm):
    groups = forms.ModelMultipleChoiceField(
        Group.objects.filter(name__in=Role).order_by("name"),
        label="Roles",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )


def _with_new_login(sentence: str, user: User) -> Effect:
    password, authenticator = login.enrol(user)
    return Effect(sentence, secret=f"Password: {password}\nAuthenticator: {authenticator}", scannable=authenticator)


class AddStaff(saving("Add staff", User, ["username", "groups"], SUPERUSERS_ONLY, form=AccessForm)):  # type: ignore[misc]
    def run(self) -> Effect:
        return _with_new_login(super().run().sentence, self.target)


class ResetLogin(Action):
    label = "Reset login"
    roles = SUPERUSERS_ONLY

    def run(self) -> Effect:
        return _with_new_login(f"Replaces the password and the authenticator of {self.target}.", self.target)


class Unlock(Action):
    label = "Unlock"
    roles = SUPERUSERS_ONLY

    def run(self) -> Effect:
        reset(username=self.target.username)
        return Effect(f"Forgets the failed logins of {self.target}.")


@admin.register(User)
class StaffAdmin(RecordAdmin):
    title, section, icon = "Staff", "Settings", "group"
    roles = (Role.AUDITOR,)
    columns = ["username", "status", "roles", "last_login", "audit_log"]
    related = ["groups"]
    order = "username"
    list_actions = [AddStaff]
    record_actions = [
        saving("Change access", User, ["groups", "is_superuser", "is_active"], SUPERUSERS_ONLY, form=AccessForm),
        ResetLogin,
        Unlock,
    ]

    def show_status(self, row: User) -> Badge:
        return Badge("active" if row.is_active and row.is_staff else "disabled")

    def show_roles(self, row: User) -> str:
        return ", ".join(["superuser"] * row.is_superuser + sorted(group.name for group in row.groups.all()))

    def show_audit_log(self, row: User) -> Link:
        return list_link(StaffAction, "Their actions", user=row.pk)
