"""Reads a settlement report in any layout that we know, a row at a time."""

import csv
import re
from collections.abc import Callable, Iterator
from datetime import date
from decimal import Decimal
from itertools import islice, product
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from payments.providers.adyen.accounting import ACCOUNTING
from payments.providers.adyen.reports import SETTLEMENT_DETAILS
from payments.providers.reports.lines import BadReport, Layout, Line
from payments.providers.reports.spelling import Spelling, quoted
from payments.providers.stripe.reports import BALANCE_HISTORY, ITEMIZED

Progress = Callable[[float], object]  # Is given the share of the file that is read.
ROWS_BETWEEN_PROGRESS = 50_000
LAYOUTS = (ITEMIZED, BALANCE_HISTORY, SETTLEMENT_DETAILS, ACCOUNTING)
DELIMITERS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
MOST_PROBLEMS_SHOWN = 10
LONGEST_LINE = 2**17
LONGEST_TEXT_BYTES = 1000  # Of all the cells that are kept from a row. Some have to fit in an index.
_DIGIT = re.compile("[0-9]")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ROUNDED_REFERENCE = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


class ReportFile:
    def __init__(self, path: Path, *, today: date, account: str = "", dates: str = "", decimal_mark: str = "") -> None:
        self.path, self._account = path, account
        self.layout, self._delimiter, self._header_line, self._header = self._find_header()
        self._positions = [_position(self._header, column) for column in self.layout.columns]
        self._amount_positions = [at for at in self._positions[1 : 1 + len(self.layout.amounts)] if at >= 0]
        self._spelling = Spelling(
            all_amounts=lambda: self._cells(self._amount_positions),
            all_days=lambda: self._cells(self._positions[:1]),
            delimiter=self._delimiter,
            today=today,
            dates=dates,
            decimal_mark=decimal_mark,
        )

    def lines(self, progress: Progress = float) -> Iterator[tuple[int, Line]]:
        """Each with its line number. Raises at the end if any could not be read, so keep none until then."""
        problems: list[str] = []
        read, pick = self.layout.reader(self._spelling, self._account), itemgetter(*self._positions)
        for number, cells in self._rows(progress):
            try:
                line = self._line(number, cells, pick, read)
            except BadReport as problem:
                problems.append(f"Line {number}: {problem}.")
                if len(problems) == MOST_PROBLEMS_SHOWN:
                    problems.append("The lines after that were not read.")
                    break
            else:
                if line and not problems:
                    yield number, line
        if problems:
            raise BadReport("\n".join(problems))

    def _line(self, number: int, cells: list[str], pick: itemgetter, read: Callable[..., Line | None]) -> Line | None:
        try:
            if len(cells) != len(self._header):
                raise BadReport(f"it has {len(cells)} cells, and the header has {len(self._header)}")
            line = read(list(map(str.strip, pick([*cells, ""]))))  # A column that is left out reads the last.
        except BadReport:
            first = next((cell.strip() for cell in cells if cell.strip()), None)
            if first is None or _names(cells) == self._header:
                return None
            if not _TOTAL.fullmatch(first):
                raise
            self._check_total(number, cells)
            return None
        if not line:
            return None
        text = f"{line.key} {line.type} {line.batch} {line.payment_reference} {line.reference} {line.our_key}"
        if len(text.encode()) > LONGEST_TEXT_BYTES or "\0" in text:
            raise BadReport("a reference is too long, or holds a NUL character")
        if "E+" in text and (rounded := _ROUNDED_REFERENCE.search(text)):
            raise BadReport(f"a spreadsheet has rounded a reference to {rounded[0]}. Use the provider's own file")
        return line

    def _check_total(self, number: int, totals: list[str]) -> None:
        """A control total is the sum of its column, whatever the currencies."""
        for at in self._amount_positions:
            stated = totals[at].strip() if at < len(totals) else ""
            if stated:
                found = sum(map(self._spelling.number, self._cells([at], before=number)), Decimal(0))
                if found != self._spelling.number(stated):
                    raise BadReport(f"the total of {self._header[at]} is {quoted(stated)}, and the rows make {found}")

    def _cells(self, positions: list[int], before: int = 0) -> Iterator[str]:
        for number, cells in self._rows():
            if number == before:
                return
            if len(cells) == len(self._header):
                # A header that is repeated has no digit.
                yield from filter(_DIGIT.search, (cells[at].strip() for at in positions))

    def _rows(self, progress: Progress = float) -> Iterator[tuple[int, list[str]]]:
        size = self.path.stat().st_size
        with self._open() as text:
            rows = csv.reader(
                islice(_short_lines(text), self._header_line, None),
                delimiter=self._delimiter,
                skipinitialspace=True,
                strict=True,  # A quote left open in the last column would otherwise swallow the rows after it.
            )
            try:
                for count, cells in enumerate(rows, 1):
                    if not count % ROWS_BETWEEN_PROGRESS:
                        progress(text.buffer.tell() / size)
                    yield self._header_line + rows.line_num, cells
                progress(1)
            except csv.Error as error:
                raise BadReport(f"Line {self._header_line + rows.line_num}: {error}. Is a quote left open?") from None

    def _open(self) -> TextIO:
        # Only descriptions, which are not kept, hold anything but ASCII.
        return self.path.open(encoding="utf-8-sig", errors="replace", newline="")

    def _find_header(self) -> tuple[Layout, str, int, list[str]]:
        nearest: tuple[float, str] = (0.5, "")
        with self._open() as text:
            top = enumerate(islice(_short_lines(text), MOST_LINES_ABOVE_HEADER), 1)
            for (number, line), delimiter, layout in product(top, DELIMITERS, LAYOUTS):
                header = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
                needed = [column for column in layout.columns if column not in layout.optional]
                missing = [column.split("|")[0] for column in needed if _position(header, column) < 0]
                if not missing:
                    return layout, delimiter, number, header
                complaint = f"Line {number}: {layout.title} needs the column {', '.join(missing)}."
                nearest = max(nearest, (1 - len(missing) / len(needed), complaint))
        titles = "; ".join(layout.title for layout in LAYOUTS)
        raise BadReport(nearest[1] or f"No header was found. The file must be CSV in UTF-8, and one of: {titles}.")


def _short_lines(text: TextIO) -> Iterator[str]:
    number = 0
    while line := text.readline(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE:
            raise BadReport(f"Line {number}: it is longer than {LONGEST_LINE:,} characters.")
        yield line


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.lower().replace("_", " ").split()) for cell in cells]


def _position(header: list[str], column: str) -> int:
    for name in _names(column.split("|")):
        if header.count(name) > 1:
            raise BadReport(f"The column {name} is in the header twice.")
        if name in header:
            return header.index(name)
    return -1
