"""Every report as a page, with a form made from its query, and the journal's downloads."""

from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import msgspec
from django import forms
from django.contrib import messages
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import reverse

from console.kit import actions
from console.kit.display import Button, Figure, Link, Reference, Table, search_link, url_of, words
from console.kit.pages import PAGE_SIZE, page, render, signed_position
from console.roles import BOOKKEEPERS
from core import fields
from core.exports import Amount
from core.refusals import Refused
from ledger import calendar, journal
from ledger.models import Period
from ledger.reporting import REPORTS, Between, Report

SEARCHED = ("cause", "booking", "player", "merchant")  # Columns that lead to a record's own page.
HINTS = dict.fromkeys(["from", "to", "as_of"], "YYYY-MM-DD, or a time") | {
    "currency": "EUR, credits, …",
    "account": "clearing, bank, …",
    "month": "YYYY-MM",
    "month_end": "YYYY-MM",
    "owner": "booking:ID or player:ID",
}


def report_link(name: str, **query: object) -> Link:
    return Link(REPORTS[name].title, reverse("admin:report", args=[name], query=query))


@page("reports/", "Reports", section="Finance", icon="analytics", roles=BOOKKEEPERS)
def reports(request: HttpRequest) -> HttpResponse:
    rows = [[report_link(name), shown.summary.replace("`", "")] for name, shown in REPORTS.items()]
    buttons = [Button("Whole journal for Beancount", reverse("admin:beancount_journal"))]
    return render(
        request, "console/page.html", title="Reports", buttons=buttons, table=Table("", ["Report", "Shows"], rows)
    )


def _form(shown: Report, given: dict[str, str]) -> forms.Form:
    form = forms.Form(initial=given)
    for field in sorted(msgspec.structs.fields(shown.query), key=lambda field: not field.required):
        name = field.encode_name
        widget = forms.TextInput({"placeholder": HINTS.get(name, "")})
        form.fields[name] = forms.CharField(label=words(name), required=field.required, widget=widget)
    return form


def _cell(row: Any, column: str, value: object) -> object:
    if isinstance(value, Amount) and not value.minor and column not in ("balance", "closing"):
        return Figure("—")
    if column in row.links:
        return Link(value, row.links[column])
    if column in SEARCHED:
        text = Reference(f"…{value.hex[-8:]}") if isinstance(value, UUID) else value
        return search_link(text, value)
    return words(str(value)) if column in ("kind", "account", "holding", "failure_code") else value


def _table(shown: Report, rows: list[Any]) -> Table:
    """A currency needs no column of its own here, as each figure shows it."""
    columns = [
        name for name in shown.columns if name != "currency" and any(getattr(row, name) is not None for row in rows)
    ]
    lines = []
    for row, cells in zip(rows, shown.cells(rows), strict=True):
        values = dict(zip(shown.columns, cells, strict=True))
        lines.append([_cell(row, column, values[column]) for column in columns])
    return Table("", ["ID" if name == "id" else words(name.removesuffix("_at")) for name in columns], lines)


@page("reports/<slug:name>", roles=BOOKKEEPERS)
def report(request: HttpRequest, name: str) -> HttpResponseBase:
    if not (shown := REPORTS.get(name)):
        raise Http404
    given = {key: text.strip() for key, text in request.GET.dict().items() if text.strip()}
    cursor, is_export = given.pop("cursor", ""), given.pop("export", "")
    form, here = _form(shown, given), f"?{urlencode(given)}"
    context: dict[str, Any] = {"title": shown.title, "summary": shown.summary.replace("`", ""), "form": form}
    if not given and any(field.required for field in form.fields.values()):
        return render(request, "console/report.html", **context)
    try:
        query = fields.convert(given, shown.query, "query")
        if is_export:
            download = shown.download(query)
            actions.log_export(request, f"the report “{shown.title}”")
            return download
        rows, position = shown.page(query, signed_position(cursor, here + name), PAGE_SIZE)
    except Refused as refused:
        return render(request, "console/report.html", status=400, **context, problem=str(refused).replace("`", ""))
    return render(
        request,
        "console/report.html",
        **context,
        zone=calendar.zone(),
        buttons=[Button("Export CSV", f"{here}&export=csv")],
        table=_table(shown, rows),
        first_page=cursor and here,
        next_page=position and f"{here}&cursor={signing.dumps(position, salt=here + name)}",
    )


@page("reports/journal.beancount", roles=BOOKKEEPERS)
def beancount_journal(request: HttpRequest) -> HttpResponseBase:
    return _journal(request, "the journal for Beancount", Between, journal.beancount_download)


@page("reports/journal.csv", roles=BOOKKEEPERS)
def summary_journal(request: HttpRequest) -> HttpResponseBase:
    return _journal(request, "a month's summary journal", journal.ClosedMonth, journal.summary_download)


def _journal(request: HttpRequest, what: str, query: type, download: Any) -> HttpResponseBase:
    try:
        response = download(fields.convert(request.GET.dict(), query, "query"))
    except Refused as refused:
        messages.error(request, str(refused))
        return HttpResponseRedirect(url_of(Period))
    actions.log_export(request, what)
    return response
