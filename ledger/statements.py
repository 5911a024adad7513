"""The two shapes that most reports take: a list of entries, and a balance rolled from opening to closing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from core.downloads import ROWS_READ_TOGETHER
from core.paging import page_of
from ledger.models import Entry
from ledger.reporting import Between, Money, ReportRow, link
from ledger.selectors import books_snapshot, totals


class EntryRow(ReportRow):
    posted_at: datetime
    id: int
    posting: int
    kind: str
    account: str
    party: str
    cause: UUID
    currency: str
    amount: Money
    balance: Money | None


COLUMNS = ("posted_at", "pk", "posting", "kind", "account", "party", "cause", "currency", "amount")


@dataclass
class Lines:
    """Entries, oldest first, with a running balance if there is an opening one."""

    entries: QuerySet[Entry]
    opening: Callable[[], int | None] = lambda: None  # Read with the entries, so that both are from one snapshot.

    def __iter__(self) -> Iterator[EntryRow]:
        entries = self.entries.values_list(*COLUMNS).order_by("posted_at", "pk")
        return _running(entries.iterator(ROWS_READ_TOGETHER), self.opening())

    def page(self, position: Any, limit: int) -> tuple[list[EntryRow], Any]:
        after, balance = position or (None, self.opening())
        entries, after = page_of(self.entries.values_list(*COLUMNS, named=True), "posted_at", after, limit)
        rows = list(_running(entries, balance))
        return rows, after and [after, rows[-1].balance]


def _running(entries: Iterable[Any], balance: int | None) -> Iterator[EntryRow]:
    for entry in entries:
        if balance is not None:
            balance += entry[-1]
        yield EntryRow(*entry, balance=balance)  # type: ignore[misc]


def statement(query: Between, **where: Any) -> Lines:
    """For some kinds only, the balance starts at zero, and so ends at the figure that those kinds make up."""
    where["currency"] = query.currency
    brought_forward = query.since and "kind__in" not in where

    def opening() -> int:
        return totals("currency", before=query.since, **where).total() if brought_forward else 0

    return Lines(Entry.objects.filter(**where, **query.covering("posted_at")), opening)


@dataclass
class Figure:
    """A sum, and which entries it is the sum of."""

    amount: int = 0
    accounts: set[str] = field(default_factory=set)
    kinds: set[str] = field(default_factory=set)


def roll_forward(
    query: Between, column_of: Callable[[str, str], str], **where: Any
) -> dict[tuple[str, str], dict[str, Figure]]:
    """By party and currency: `opening`, the column that `column_of` gives each account and kind, and `closing`."""
    by, where = ("party", "currency", "account", "kind"), where | query.in_currency
    with books_snapshot():
        opening = totals(*by, before=query.since, **where) if query.since else Counter()
        closing = totals(*by, before=query.before, **where)
    rows: dict[tuple[str, str], dict[str, Figure]] = defaultdict(lambda: defaultdict(Figure))
    for key in sorted(key for key in {*opening, *closing} if opening[key] or closing[key]):
        party, currency, account, kind = key
        figures = rows[party, currency]
        figures["opening"].amount += opening[key]
        figures["closing"].amount += closing[key]
        if moved := closing[key] - opening[key]:
            figure = figures[column_of(account, kind)]
            figure.amount += moved
            figure.accounts.add(account)
            figure.kinds.add(kind)
    return rows


def linked(figures: dict[str, Figure], query: Between, report_name: str, **where: str) -> dict[str, Any]:
    """A row's figures, each leading to the statement that ends in it."""
    links = {}
    for column, figure in figures.items():
        dates = query.dates
        if column == "opening":
            dates = {"to": query.since.isoformat() if query.since else ""}
        elif figures.keys() == {"opening", "closing"}:  # Nothing moved, so its entries are all earlier ones.
            dates = {"to": query.to}
        narrowed = where | {"kind": ",".join(sorted(figure.kinds))}
        if figure.accounts and "account" in where:
            narrowed["account"] = ",".join(sorted(figure.accounts))
        if figure.amount:
            links[column] = link(report_name, **narrowed, **dates)
    return {column: figure.amount for column, figure in figures.items()} | {"links": links}
