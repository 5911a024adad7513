"""Settlement reports, their rows, and the payouts to our bank that they tell of."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from console.kit import actions
from console.kit.actions import Action, Effect, MoneyField
from console.kit.display import Badge, Button, Link, Story, link, list_link, url_of, words
from console.kit.pages import page, render
from console.kit.records import RecordAdmin, admin_of
from console.roles import BOOKKEEPERS, FINANCE, has_role
from core.exports import Amount
from core.money import display, to_major
from payments.models import Operation, Payment
from payments.providers.reports.lines import BadReport
from payments.providers.reports.spelling import DATE_ORDERS, DECIMAL_MARKS
from payments.reconciliation import bank, imports
from payments.reconciliation.models import BankPayout, Break, Report, Row, UploadPart

ROW_IN_BRIEF = ["kind", "status", "amount", "fee", "net", "ours"]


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
    return render(
        request, "console/upload.html", title="Upload a report", button="Import", form=form, back=url_of(Report)
    )


class StopImport(Action):
    label = "Stop import"
    roles = FINANCE

    @classmethod
    def offered(cls, target: Report) -> bool:
        return target.status == Report.Status.WAITING

    def run(self) -> Effect:
        self.require_offered("The import has ended already.")
        self.target.refuse(f"{self.user} stopped the import.")
        self.target.save()
        UploadPart.within(self.target.subledger).filter(report=self.target.id).delete()
        return Effect(f"Stops trying to import {self.target.name}. It can be uploaded again.")


class DismissReport(Action):
    label = "Dismiss report"
    roles = FINANCE

    @classmethod
    def offered(cls, target: Report) -> bool:
        return target.status == Report.Status.UNREADABLE

    def run(self) -> Effect:
        self.require_offered("The report waits for nobody.")
        self.target.refuse(self.target.problem)
        self.target.save()
        return Effect(f"Takes {self.target.name} off the work list. It is not fetched again.")


@admin.register(Report)
class ReportAdmin(RecordAdmin):
    title, section, icon = "Settlement reports", "Finance", "upload_file"
    roles = BOOKKEEPERS
    columns = ["name", "provider", "status", "first_day", "last_day", "rows", "matched", "breaks", "created_at"]
    facts = ["source"]
    record_actions = [StopImport, DismissReport]

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return [Button("Upload a report", reverse("admin:upload_report"))] * has_role(request.user, FINANCE)

    def story(self, request: HttpRequest, row: Report) -> Story:
        story = Story()
        if row.status == Report.Status.WAITING:
            step = "Reading the file" if row.percent_done < imports.READING_PERCENT else "Matching its rows"
            story.sentence = f"{step}: {row.percent_done}% done."
        elif row.status in (Report.Status.REFUSED, Report.Status.UNREADABLE):
            story.sentence = f"Nothing was imported. {row.problem}"
        elif row.status == Report.Status.MISSING:
            story.sentence = "Money moved on this day. Download its report from the provider, and upload it."
        else:
            nets = {f"Net in {code}": Amount(net, code) for code, net in sorted(row.totals.items())}
            story.figures = {"Rows": row.rows, "Matched": row.matched, "Breaks": row.breaks, **nets}
            if row.left_out:
                story.sentence = f"Overdue movements of its days that it lacks: {row.left_out:,}."
            first = list(Row.within(row.subledger).filter(report=row).order_by("id")[:20])
            story.tables = [admin_of(Row).table(first, "Rows that it was the first to bring", ROW_IN_BRIEF)]
            story.tables[0].note = list_link(Row, "All of them", report=row.pk)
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
    columns = ["kind", "day", "status", "amount", "fee", "net", "reference", "ours"]
    also_exported = ["cause"]
    facts = ["type", "payment_reference", "batch", "key", "report", "line"]
    order = "-id"
    headings = {"report": "First reported in"}
    filters = ["report", "batch"]

    def show_status(self, row: Row) -> Badge:
        return Badge("matched" if not row.problem else "resolved" if row.booked else "unmatched")

    def show_fee(self, row: Row) -> Amount:
        return Amount(row.fee, row.net_currency)

    def show_net(self, row: Row) -> Amount:
        return Amount(row.net, row.net_currency)

    def show_ours(self, row: Row) -> Link | None:
        return cause_link(row.cause, row.kind)

    def story(self, request: HttpRequest, row: Row) -> Story:
        return Story(str(row), tables=[admin_of(Break).table(Break.within(row.subledger).filter(row=row), "Break")])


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
        bank.confirm_arrival(self.tx, self.target.id, amount, by=str(self.user))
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
        return list_link(Row, row.batch, batch=row.batch) if row.batch else None

    def story(self, request: HttpRequest, row: BankPayout) -> Story:
        return Story(tables=[admin_of(Break).table(Break.within(row.subledger).filter(payout=row), "Breaks")])
