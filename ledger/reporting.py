"""A report is a function from a typed query to typed rows. REST, CSV and the console all show the same ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from inspect import getdoc
from itertools import islice
from typing import Annotated, Any, Protocol, TypeVar, get_args, get_type_hints, runtime_checkable
from urllib.parse import urlencode

import msgspec
from django.http import StreamingHttpResponse

from core.db.snapshots import one_snapshot
from core.downloads import download
from core.exports import Amount, csv_from_one_snapshot
from core.fields import MONTH_PATTERN, Body, check_currency
from core.money import CREDITS
from core.refusals import Invalid
from ledger import calendar

Run = TypeVar("Run", bound=Callable[..., Iterable["ReportRow"]])

Money = Annotated[int, msgspec.Meta(description="In minor units of the row's currency.")]
Moment = Annotated[
    str,
    msgspec.Meta(max_length=40, description="A day of the books, which counts whole, or an RFC 3339 time."),
]
Month = Annotated[str, msgspec.Meta(pattern=MONTH_PATTERN, description="Such as 2027-03.")]
CurrencyOrCredits = Annotated[str, msgspec.Meta(max_length=7, description="An ISO 4217 code, or `credits`.")]


def _read_moment(text: str, field: str, edge_of: Callable[[date], datetime]) -> datetime | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if 2000 <= moment.year < 3000:
            is_day = len(text) <= len("2000-01-01")
            return edge_of(moment.date()) if is_day else moment.replace(tzinfo=moment.tzinfo or calendar.zone())
    except ValueError:
        pass
    raise Invalid(field, "Expected a day such as 2027-03-31, or a time such as 2027-03-31T17:00:00Z")


class Query(Body, kw_only=True):
    """Checks itself as it is made, so that an export never fails after its first byte."""

    currency: CurrencyOrCredits = ""

    def __post_init__(self) -> None:
        if self.currency not in ("", CREDITS):
            check_currency(self.currency)

    @property
    def in_currency(self) -> dict[str, Any]:
        return {"currency": self.currency} if self.currency else {}


class AsOf(Query, kw_only=True):
    as_of: Moment = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _read_moment(self.as_of, "as_of", calendar.end_of)

    @property
    def before(self) -> datetime | None:
        return _read_moment(self.as_of, "as_of", calendar.end_of)


class Between(Query, kw_only=True):
    start: Moment = msgspec.field(default="", name="from")
    to: Moment = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        since, before = self.since, self.before
        if since and before and before <= since:
            raise Invalid("to", "Expected an end that is after `from`")

    @property
    def since(self) -> datetime | None:
        return _read_moment(self.start, "from", calendar.start_of)

    @property
    def before(self) -> datetime | None:
        return _read_moment(self.to, "to", calendar.end_of)

    @property
    def dates(self) -> dict[str, str]:
        return {"from": self.start, "to": self.to}

    def covering(self, field: str) -> dict[str, datetime]:
        edges = {f"{field}__gte": self.since, f"{field}__lt": self.before}
        return {lookup: moment for lookup, moment in edges.items() if moment}


class ReportRow(msgspec.Struct, kw_only=True):
    """A row with `Money` in it has a `currency` too."""

    links: Annotated[dict[str, str], msgspec.Meta(description="By column, the report behind that figure.")] = {}


def link(report_name: str, **query: object) -> str:
    """Relative, so that it holds both in the API and in the console."""
    return f"{report_name}?{urlencode({name: value for name, value in query.items() if value})}"


@runtime_checkable
class Seekable(Protocol):
    """Rows that are too many to count past, and so find their own place."""

    def page(self, position: Any, limit: int) -> tuple[list[Any], Any]: ...


@dataclass(frozen=True)
class Report:
    name: str
    summary: str
    query: type[Query]
    row: type[ReportRow]
    run: Callable[[Any], Iterable[Any]]

    @property
    def title(self) -> str:
        return self.name.replace("-", " ").capitalize()

    @property
    def columns(self) -> dict[str, bool]:
        """Each column's name, and whether it holds money."""
        fields = msgspec.structs.fields(self.row)
        return {field.name: field.type in (Money, Money | None) for field in fields if field.name != "links"}

    def cells(self, rows: Iterable[Any]) -> Iterator[list[object]]:
        columns = self.columns.items()
        for row in rows:
            values = ((getattr(row, name), is_money) for name, is_money in columns)
            yield [
                Amount(value, row.currency) if is_money and value is not None else value for value, is_money in values
            ]

    def page(self, query: Query, position: Any, limit: int) -> tuple[list[Any], Any]:
        """The rows from a position on, and the next page's position if there is one."""
        rows = self.run(query)
        if isinstance(rows, Seekable):
            return rows.page(position, limit)
        end = (position or 0) + limit
        with one_snapshot():
            shown = list(islice(rows, position, end + 1))
        return shown[:limit], end if len(shown) > limit else None

    def download(self, query: Query) -> StreamingHttpResponse:
        def text() -> Iterator[str]:
            rows = self.run(query)  # Before the snapshot, since a report may first bring the books up to date.
            yield from csv_from_one_snapshot(list(self.columns), self.cells(rows))

        return download(f"{self.name}.csv", text(), "text/csv")


REPORTS: dict[str, Report] = {}


def report(run: Run) -> Run:
    """Declares a report. Its name, its help, its query and its columns are the function's."""
    types = get_type_hints(run)
    name = run.__name__.replace("_", "-")
    REPORTS[name] = Report(name, getdoc(run) or "", types["query"], get_args(types["return"])[0], run)
    return run
