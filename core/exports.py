"""The one CSV writer. It streams, and what it writes is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import NamedTuple

from django.http import StreamingHttpResponse

from core.db.snapshots import one_snapshot
from core.downloads import download, with_pauses
from core.money import to_major

ROWS_SENT_TOGETHER = 500
# Where a formula could begin. Some locales start a new cell after a semicolon, a tab or a line break, quoted or not.
BEFORE_A_FORMULA = re.compile(r'^(?=\s)|(?:^|(?<=[;\t\r\n]))(?=[ "]*[-+=@\uff0b\uff0d\uff1d\uff20])')


class Amount(NamedTuple):
    """A cell that is written in major units. Its currency goes in a column of its own."""

    minor: int
    currency: str


def cell(value: object) -> object:
    match value:
        case Amount(minor, currency):
            return to_major(minor, currency)
        case datetime():
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case None | int() | Decimal():
            return value
    return BEFORE_A_FORMULA.sub("'", str(value))


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    lines = chain([header], rows)
    for first in lines:
        text = io.StringIO()
        csv.writer(text).writerows(map(cell, row) for row in chain([first], islice(lines, ROWS_SENT_TOGETHER - 1)))
        yield text.getvalue()


def csv_from_one_snapshot(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    with one_snapshot():
        yield from csv_text(header, with_pauses(rows))


def csv_download(filename: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> StreamingHttpResponse:
    """Give it a generator of rows. It runs in another thread, and all that it reads is from one snapshot."""
    return download(filename, csv_from_one_snapshot(header, rows), "text/csv")
