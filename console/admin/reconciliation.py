"""Settlement reports and their rows, payouts to our bank, and what is still open in clearing."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import reverse

from console import actions, timeline
from console.actions import Action, Effect, MoneyField
from console.admin.base import RecordAdmin, admin_of
from console.display import Badge, Button, Link, Story, Table, link, url_of, words
from console.pages import page, render
from console.roles import BOOKKEEPERS, Role, has_role
from core.exports import Amount, csv_download
from core.locks import streamed
from core.money import display, to_major
from ledger.chart import Code
from ledger.selectors import books_snapshot, totals
from payments.models import Operation, Payment
from payments.models.merchants import ProviderName
from payments.providers.reports.lines import BadReport
from payments.providers.reports.spelling import DATE_ORDERS, DECIMAL_MARKS
from payments.reconciliation import bank, imports, outstanding
from payments.reconciliation.models import BankPayout, Break, Report, Row

FINANCE = (Role.FINANCE,)
ITEMS_SHOWN = 100
ROW_IN_BRIEF = ["kind", "status", "amount", "fee", "net", "cause"]


def cause_link(cause: object, kind: str) -> Link | None:
    """A merchant's payout is an operation with no payment."""
    return link(Operation, cause, "Payout") if kind.startswith("payout") else link(Payment, cause, "Payment")


class UploadForm(forms.Form):
    file = forms.FileField(help_text="Stripe's itemized report or balance history, or Adyen's settlement details.")
    dates = forms.ChoiceField(
        required=False, choices=[("", "As the file shows"), *((order, words(order)) for order in DATE_ORDERS)]
    )
    decimal_mark = forms.ChoiceField(
        required=False, choices=[("", "As the file shows"), *((mark, words(mark)) for mark in DECIMAL_MARKS)]
    )


@page("reconciliation/upload/", roles=FINANCE)
def upload_report(request: Any) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        file = form.cleaned_data.pop("file")
        try:
            report = imports.upload(file.chunks(), name=file.name, source=str(request.user), **form.cleaned_data)
        except BadReport as problem:
            form.add_error("file", str(problem))
        else:
            actions.log(request.user, "Upload a report", report, f"Imports {file.name}.")
            return HttpResponseRedirect(url_of(Report, report.pk))
    return render(request, "console/upload_report.html", title="Upload a report", form=form, back=url_of(Report))


@admin.register(Report)
class ReportAdmin(RecordAdmin):
    title, section, icon = "Settlement reports", "Finance", "upload_file"
    roles = BOOKKEEPERS
    columns = ["name", "provider", "status", "first_day", "last_day", "rows", "matched", "breaks", "created_at"]
    facts = ["source"]

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return [Button("Upload a report", reverse("admin:upload_report"))] * has_role(request.user, FINANCE)

    def story(self, request: HttpRequest, row: Report) -> Story:
        story = Story(row.name, row.status, timeline=timeline.of_staff(row))
        if row.status == Report.Status.WAITING:
            step = "Reading the file" if row.percent_done < imports.READING_PERCENT else "Matching its rows"
            story.sentence = f"{step}: {row.percent_done}% done."
        elif row.status == Report.Status.REFUSED:
            story.sentence = f"Nothing was imported. {row.problem}"
        elif row.status == Report.Status.MISSING:
            story.sentence = "Money moved on this day. Download its report from the provider, and upload it."
        else:
            story.figures = {"Rows": row.rows, "Matched": row.matched, "Breaks": row.breaks}
            story.figures |= {f"Net in {code}": Amount(net, code) for code, net in sorted(row.totals.items())}
            if row.left_out:
                story.sentence = f"Overdue movements of its days that it lacks: {row.left_out:,}."
            first = list(Row.within(row.subledger).filter(report=row).order_by("id")[:20])
            story.tables = [admin_of(Row).table(first, "Rows that it was the first to bring", ROW_IN_BRIEF)]
            story.tables[0].note = Link("All of them", f"{url_of(Row)}?report={row.pk}")
        return story

    def record_page(self, request: HttpRequest, object_id: str) -> HttpResponse:
        response = super().record_page(request, object_id)
        if self.load(request, object_id).status == Report.Status.WAITING:
            response["Refresh"] = "2"
        return response


@admin.register(Row)
class RowAdmin(RecordAdmin):
    title, section, icon = "Report rows", "Records", "table_rows"
    roles = BOOKKEEPERS
    columns = ["kind", "day", "status", "amount", "fee", "net", "reference", "cause"]
    facts = ["type", "payment_reference", "batch", "key", "report", "line"]
    order = "-id"
    filters = ["report", "batch"]

    def show_status(self, row: Row) -> Badge:
        return Badge("matched" if not row.problem else "resolved" if row.booked else "unmatched")

    def show_fee(self, row: Row) -> Amount:
        return Amount(row.fee, row.net_currency)

    def show_net(self, row: Row) -> Amount:
        return Amount(row.net, row.net_currency)

    def show_cause(self, row: Row) -> Link | None:
        return cause_link(row.cause, row.kind)

    def show_report(self, row: Row) -> Link | None:
        return link(Report, row.report_id, "The first that held it")

    def heading(self, name: str) -> str:
        return "Ours" if name == "cause" else super().heading(name)

    def story(self, request: HttpRequest, row: Row) -> Story:
        breaks = list(Break.within(row.subledger).filter(row=row))
        return Story(str(row), self.show_status(row), tables=[admin_of(Break).table(breaks, "Break")] * len(breaks))


class ConfirmArrival(Action):
    label = "Confirm arrival"
    roles = FINANCE
    target: BankPayout
    amount = MoneyField(help_text="What the bank statement shows. 0 if nothing came.")

    @classmethod
    def offered(cls, target: BankPayout) -> bool:
        return not target.confirmed_at

    @classmethod
    def suggest(cls, target: BankPayout) -> dict[str, Any]:
        return {"amount": to_major(abs(target.amount), target.currency)}

    def run(self) -> Effect:
        currency = self.target.currency
        amount = self.minor("amount", currency) if self.cleaned_data["amount"] else 0
        bank.confirm_arrival(self.target.id, amount, by=str(self.user))
        gap = abs(amount - abs(self.target.amount))
        ending = f", and opens a break of {display(gap, currency)}" if gap else ""
        side = "arrived at" if self.target.amount > 0 else "gone from"
        return Effect(f"Books {display(amount, currency)} as {side} our bank{ending}.")


@admin.register(BankPayout)
class BankPayoutAdmin(RecordAdmin):
    title, section, icon = "Bank payouts", "Finance", "account_balance"
    roles = BOOKKEEPERS
    columns = ["amount", "provider", "status", "arrived", "batch", "created_at"]
    facts = ["row", "confirmed_by", "confirmed_at"]
    money_fields = ["amount", "arrived"]
    record_actions = [ConfirmArrival]

    def show_status(self, row: BankPayout) -> Badge:
        return Badge("arrived" if row.confirmed_at else "in_transit")

    def show_batch(self, row: BankPayout) -> Link | None:
        return Link(row.batch, f"{url_of(Row)}?{urlencode({'batch': row.batch})}") if row.batch else None

    def story(self, request: HttpRequest, row: BankPayout) -> Story:
        breaks = list(Break.within(row.subledger).filter(payout=row))
        tables = [admin_of(Break).table(breaks, "Breaks")] if breaks else []
        return Story(Amount(row.amount, row.currency), self.show_status(row), "", {}, tables, timeline.of_staff(row))


@page("reconciliation/clearing/", "Clearing", section="Finance", icon="pending_actions", roles=BOOKKEEPERS)
def clearing(request: HttpRequest) -> HttpResponseBase:
    """Amounts are shown as what the provider owes us."""
    if "export" in request.GET:
        actions.log(request.user, "Export", None, "Exports the open items in clearing.")
        return csv_download("open-items.csv", EXPORTED, streamed(_exported_items()))
    with books_snapshot():
        tables = [_balances(), *(_items(provider) for provider in ProviderName.values)]
    return render(request, "console/clearing.html", title="Clearing", tables=tables)


EXPORTED = ["provider", "entry", "posted_at", "kind", "payment_or_payout", "amount", "currency"]


def _exported_items() -> Iterator[list[object]]:
    for provider in ProviderName.values:
        for item in outstanding.open_items(provider).order_by("posted_at", "id").iterator():
            amount = Amount(-item.amount, item.currency)
            yield [provider, item.id, item.posted_at, item.kind, item.cause, amount, item.currency]


def _balances() -> Table:
    accounts = (Code.CLEARING, Code.PROVIDER_BALANCE, Code.IN_TRANSIT)
    sums, rows = totals("party", "currency", "account", account__in=accounts), []
    items = {
        (provider, currency): (count, int(amount))
        for provider in ProviderName.values
        for currency, count, amount in outstanding.open_items(provider)
        .values_list("currency")
        .annotate(Count("id"), Sum("amount"))
    }
    for provider, currency in sorted({key[:2] for key in sums}):
        count, explained = items.get((provider, currency), (0, 0))
        figures = (explained, *(sums[provider, currency, account] for account in accounts))
        rows.append([words(provider), count, *(Amount(-figure, currency) for figure in figures)])
    header = ["Provider", "Open items", "Their sum", "Clearing", "At the provider", "In transit"]
    return Table("Balances", header, rows)


def _items(provider: str) -> Table:
    overdue_before = outstanding.overdue_before()
    rows = [
        [
            cause_link(item.cause, item.kind),
            words(item.kind.removesuffix("_confirmed")),
            Amount(-item.amount, item.currency),
            item.posted_at,
            Badge("overdue" if item.posted_at < overdue_before else "waiting"),
        ]
        for item in outstanding.open_items(provider).order_by("posted_at", "id")[:ITEMS_SHOWN]
    ]
    notes = [f"The oldest {ITEMS_SHOWN} are shown, and the export has all."] * (len(rows) == ITEMS_SHOWN)
    if days := outstanding.unreported_days(provider):
        notes.append(f"No report covers {', '.join(map(str, days))}.")
    return Table(
        f"Open items at {words(provider)}", ["Ours", "Kind", "Amount", "Posted", "Status"], rows, " ".join(notes)
    )
