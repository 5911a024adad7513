"""Serves each report twice: in pages of JSON, and whole as CSV."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from django.http import StreamingHttpResponse

from core.api.clients import require_merchant
from core.api.paging import Page, PageQuery, next_url, position_in
from core.api.routing import ApiRequest, Routes
from core.refusals import Refusal, Refused
from ledger import journal
from ledger.reporting import REPORTS, Between, Report

route = Routes("reports")
Csv = Annotated[StreamingHttpResponse, "text/csv"]


def _confine(call: ApiRequest, query: Any) -> None:
    """A client that is bound to a merchant may run only the reports about one merchant, and only on its own."""
    if not call.client.merchant:
        return
    if "merchant" not in query.__struct_fields__:
        raise Refused(Refusal.FORBIDDEN, "This report is not for a client that is bound to one merchant.")
    query.merchant = query.merchant or call.client.merchant
    require_merchant(call.client, query.merchant)


def _serve(report: Report) -> None:
    def in_pages(call: ApiRequest, query: Any) -> Page[Any]:
        _confine(call, query)
        rows, position = report.page(query, position_in(call, query), query.limit)
        for row in rows:
            row.links = {column: call.http.build_absolute_uri(url) for column, url in row.links.items()}
        return Page(rows, position and next_url(call, position))

    def as_csv(call: ApiRequest, query: Any) -> Csv:
        _confine(call, query)
        return report.download(query)

    def add(view: Callable[..., Any], suffix: str, query: type, reply: Any) -> None:
        view.__name__ = f"{report.name}{suffix}".replace("-", "_").replace(".", "_")
        view.__doc__ = report.summary
        view.__annotations__ |= {"query": query, "return": reply}
        route("GET", f"reports/{report.name}{suffix}")(view)

    paging = [(field.name, field.type, field.default) for field in msgspec.structs.fields(PageQuery)]
    paged_query = msgspec.defstruct("Paged", paging, bases=(report.query,), kw_only=True)
    add(in_pages, "", paged_query, Page[report.row])  # type: ignore[name-defined]
    add(as_csv, ".csv", report.query, Csv)


for declared in REPORTS.values():
    _serve(declared)


@route("GET", "reports/journal.csv")
def summary_journal(call: ApiRequest, query: journal.ClosedMonth) -> Csv:
    """A closed month by day, account code and currency. Every download of it is the same, byte for byte."""
    _confine(call, query)
    return journal.summary_download(query)


@route("GET", "reports/journal.beancount")
def beancount_journal(call: ApiRequest, query: Between) -> Annotated[StreamingHttpResponse, "text/plain"]:
    """Every posting in Beancount's format, with the trial balance as assertions at the end."""
    _confine(call, query)
    return journal.beancount_download(query)
