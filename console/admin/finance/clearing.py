"""What is still open in clearing, item by item."""

from collections.abc import Iterator

from django.db.models import Count, Sum
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from console.admin.finance.reconciliation import cause_link
from console.kit import actions
from console.kit.display import Badge, Button, Table, words
from console.kit.pages import page, render
from console.roles import BOOKKEEPERS
from core.exports import Amount, csv_download
from ledger.chart import Code
from ledger.selectors import books_snapshot, totals
from payments.models.merchants import ProviderName
from payments.reconciliation import outstanding

ITEMS_SHOWN = 100
EXPORTED = ["provider", "entry", "posted_at", "kind", "payment_or_payout", "amount", "currency"]


@page("reconciliation/clearing/", "Clearing", section="Finance", icon="pending_actions", roles=BOOKKEEPERS)
def clearing(request: HttpRequest) -> HttpResponseBase:
    """Amounts are shown as what the provider owes us."""
    if "export" in request.GET:
        actions.log_export(request, "the open items in clearing")
        return csv_download("open-items.csv", EXPORTED, _exported_items())
    with books_snapshot():
        tables = [_balances(), *(_items(provider) for provider in ProviderName.values)]
    return render(
        request, "console/page.html", title="Clearing", buttons=[Button("Export CSV", "?export=csv")], tables=tables
    )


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
