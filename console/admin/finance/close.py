"""Closing a month, and what the accounting system needs of it."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from console.admin.finance.reports import report_link
from console.kit.actions import Action, Effect
from console.kit.display import Button, Story, Table
from console.kit.pages import require_role
from console.kit.records import RecordAdmin
from console.models import StaffAction
from console.roles import BOOKKEEPERS, FINANCE
from core.refusals import Invalid
from ledger import calendar, close
from ledger.chart import IN_CREDITS, Code
from ledger.models import AccountCode, Period
from ops.watches import WATCHES
from wallets import valuation


def unfinished() -> dict[str, int]:
    """What a close signs off: whatever could yet change the books."""
    watches = [watch for watch in WATCHES if watch.alarming or watch.model is StaffAction]
    return {watch.title: count for watch in watches if (count := watch.read().count)}


class CloseMonth(Action):
    label = "Close a month"
    roles = FINANCE
    reason_label = "Sign-off note"
    month = forms.DateField(input_formats=["%Y-%m"], help_text="Months close in order. Written as 2027-03.")

    @classmethod
    def suggest(cls, target: Any) -> dict[str, Any]:
        return {"month": f"{close.open_month():%Y-%m}"}

    def run(self) -> Effect:
        period = close.close_month(self.cleaned_data["month"], str(self.user), unfinished())
        listed = "; ".join(f"{title.lower()}: {count}" for title, count in period.signed_off.items())
        return Effect(
            f"Closes {period}. What comes later posts to the next month. "
            + (f"Signs off what is still open ({listed})." if listed else "Nothing is left open.")
        )


class ReopenMonth(Action):
    label = "Reopen"
    roles = FINANCE
    always_needs_approval = True

    @classmethod
    def offered(cls, target: Period) -> bool:
        return close.can_reopen(target)

    def version(self) -> str:
        return str(self.target and self.target.closed_at)

    def run(self) -> Effect:
        close.reopen(self.target)
        return Effect(f"Reopens {self.target}. Its figures can change until it is closed again.")


class SetAccountCodes(Action):
    label = "Set account codes"
    roles = FINANCE

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for code in Code:
            if code not in (*IN_CREDITS, Code.TRANSIT):
                self.fields[code] = forms.CharField(label=code, help_text=code.label, max_length=50, required=False)

    @classmethod
    def suggest(cls, target: Any) -> dict[str, Any]:
        return dict(AccountCode.objects.values_list("account", "code"))

    def run(self) -> Effect:
        before = self.suggest(None)
        changed = {account: code for account, code in self.cleaned_data.items() if code != before.get(account, "")}
        if not changed:
            raise Invalid("codes", "Enter what the accounting system calls each account")
        AccountCode.objects.filter(account__in=changed).delete()
        AccountCode.objects.bulk_create(AccountCode(account, code) for account, code in changed.items() if code)
        listed = ", ".join(f"{account} to {code or 'no code'}" for account, code in changed.items())
        return Effect(f"Maps {listed}, in the months that are not exported yet.")


@admin.register(Period)
class PeriodAdmin(RecordAdmin):
    title, section, icon, roles = "Closed months", "Finance", "event_available", BOOKKEEPERS
    columns = ["month", "closed_by", "closed_at", "exported_at"]
    facts = ["starts_at", "ends_at"]
    related = ["batch"]
    order = "-ends_at"
    list_actions = [CloseMonth, SetAccountCodes]
    record_actions = [ReopenMonth]

    def show_month(self, row: Period) -> str:
        return str(row)

    def show_exported_at(self, row: Period) -> object:
        return row.batch.exported_at if hasattr(row, "batch") else None

    def action_page(self, request: HttpRequest, slug: str, object_id: str = "") -> HttpResponse:
        if slug == CloseMonth.slug():
            require_role(request, CloseMonth.roles)
            valuation.catch_up()  # Before the action's transaction, which would keep every wallet's lock.
        return super().action_page(request, slug, object_id)

    def record_buttons(self, request: HttpRequest, row: Period) -> list[Button]:
        return [
            Button("Summary journal", reverse("admin:summary_journal", query={"month": f"{row.month:%Y-%m}"})),
            Button("Beancount", reverse("admin:beancount_journal", query=_dates(row))),
            *super().record_buttons(request, row),
        ]

    def story(self, request: HttpRequest, row: Period) -> Story:
        dates = _dates(row)
        queries = {
            ("trial-balance", "prepayments", "wallet-debts"): {"as_of": dates["to"]},
            ("upcoming-charges", "failed-charges"): {"month_end": f"{row.month:%Y-%m}"},
            ("merchant-balances", "wallet-liability", "provider-fees", "entries"): dates,
        }
        reports = [[report_link(name, **query)] for names, query in queries.items() for name in names]
        tables = [
            Table("Reports", ["For this month"], reports),
            Table("Signed off while still open", ["What", "Count"], list(row.signed_off.items())),
        ]
        said = (
            "Closed. It can be reopened until its journal is exported." if close.can_reopen(row) else "Closed for good."
        )
        return Story(sentence=said, tables=tables, zone=calendar.zone())


def _dates(period: Period) -> dict[str, str]:
    return {"from": str(period.month), "to": str(calendar.last_day(period.month))}
