"""Amounts, dates and currencies, as providers write them and as spreadsheets rewrite them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache

from dateutil import parser

from core.money import EXPONENTS, MAX_AMOUNT
from payments.providers.reports.lines import BadReport

DATE_ORDERS = ("day-first", "month-first")
DECIMAL_MARKS = {"point": ".", "comma": ","}

_PLAIN_CENTS = re.compile(r"-?[0-9]{1,10}\.[0-9]{2}")
_SYMBOL = r"\s*[$€£¥]?\s*"
_SIGNED = re.compile(rf"([-+\u2212(]?){_SYMBOL}(-?)([0-9.,][0-9.,'\u2019\s]*?){_SYMBOL}([-)]?)")
_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}([{other}'\u2019\s])([0-9]{{2,3}}\2)*[0-9]{{3}})"
        rf"([{mark}](?P<fraction>[0-9]+))?"
    )
    for mark, other in (".,", ",.")
}
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+)?[Ee][-+]?[0-9]{1,2}")
_NUMBER_AS_NAME = re.compile(r"[0-9]{1,3}(?P<groups>([.,'\s][0-9]{3})+)|[0-9]+(?P<zeros>[.,]00?)")
_TIME = re.compile(r"[ T,]+[0-9]{1,2}:[0-9]{2}.*")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{2}|[0-9]{4})")
_SERIAL = re.compile(r"[3-7][0-9]{4}([.,][0-9]+)?")
_SERIAL_ZERO = date(1899, 12, 30)


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}…")


@lru_cache(maxsize=1024)
def currency_of(cell: str) -> str:
    if (code := cell.upper()) not in EXPONENTS:
        raise BadReport(f"{quoted(cell)} is not an ISO 4217 currency code")
    return code


def name_of(cell: str) -> str:
    """A reference or a batch's number, which a spreadsheet may have taken for an amount."""
    if cell.isalnum():
        return cell
    if number := _NUMBER_AS_NAME.fullmatch(cell):
        return re.sub("[^0-9]", "", cell.removesuffix(number["zeros"] or ""))
    return " ".join(cell.split())


class Spelling:
    """Where a cell can be read in two ways, the rest of the file decides, or else whoever imports it."""

    def __init__(
        self,
        *,
        all_amounts: Callable[[], Iterable[str]],
        all_days: Callable[[], Iterable[str]],
        delimiter: str,
        today: date,
        dates: str = "",
        decimal_mark: str = "",
    ) -> None:
        self._all_amounts, self._all_days = all_amounts, all_days
        self._delimiter, self._today = delimiter, today
        self._dates, self._decimal_mark = dates, decimal_mark
        self._day = lru_cache(maxsize=4096)(self._day_of)
        self._amount = lru_cache(maxsize=2**16)(self._amount_of)

    def amount(self, cell: str, currency: str) -> int:
        if EXPONENTS[currency] == 2 and _PLAIN_CENTS.fullmatch(cell):
            return int(cell.replace(".", ""))
        return self._amount(cell, currency)

    def _amount_of(self, cell: str, currency: str) -> int:
        amount = self.number(cell).scaleb(EXPONENTS[currency])
        if abs(amount) > MAX_AMOUNT:
            raise BadReport(f"{quoted(cell)} is too large an amount")
        if amount != int(amount):
            raise BadReport(f"{quoted(cell)} has more decimals than {currency} has")
        return int(amount)

    def number(self, cell: str) -> Decimal:
        readings = _numbers(cell)
        if not readings:
            raise BadReport(f"{quoted(cell)} is not an amount" if cell else "an amount is missing")
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if not self._mark:
            raise BadReport(
                f"{quoted(cell)} is ambiguous: the mark may part decimals or thousands. "
                "Give the decimal mark (--decimal-mark point or comma)"
            )
        return readings[self._mark]

    @cached_property
    def _mark(self) -> str:
        if self._decimal_mark:
            return DECIMAL_MARKS[self._decimal_mark]
        for cell in self._all_amounts():
            if ("." in cell or "," in cell) and len(readings := _numbers(cell)) == 1:
                return next(iter(readings))
        return "." if self._delimiter == "," else ""  # As the providers write it.

    def day(self, cell: str) -> date:
        """The time is left out: reports do not always name its zone, and spreadsheets drop its seconds."""
        return self._day(cell[:10] if cell[4:11:3] == "-- " else _TIME.sub("", cell))

    def _day_of(self, text: str) -> date:
        readings = _days(text)
        if not readings:
            raise BadReport(f"{quoted(text)} is not a date" if text else "the date is missing")
        if len(days := set(readings.values())) == 1:
            return days.pop()
        if not self._order:
            raise BadReport(
                f"the date {quoted(text)} is ambiguous: the day or the month may come first. "
                "Give the order (--dates day-first or month-first)"
            )
        return readings[self._order]

    @cached_property
    def _order(self) -> str:
        if self._dates:
            return self._dates
        possible, past = set(DATE_ORDERS), set(DATE_ORDERS)
        for readings in map(lru_cache(maxsize=4096)(_days), (_TIME.sub("", cell) for cell in self._all_days())):
            if readings:
                possible &= readings.keys()
                # Nothing that has settled lies in the future. A day is allowed for time zones.
                past &= {order for order, day in readings.items() if day <= self._today + timedelta(days=1)}
        orders = possible if len(possible) < 2 else past
        return orders.pop() if len(orders) == 1 else ""


def _numbers(cell: str) -> dict[str, Decimal]:
    """What the cell is worth with each decimal mark that it allows."""
    if len(cell) <= 28 and _SCIENTIFIC.fullmatch(cell):
        return dict.fromkeys(DECIMAL_MARKS.values(), Decimal(cell.replace(",", ".")))
    if len(cell) > 28 or not (signed := _SIGNED.fullmatch(cell)):  # Decimal is exact to 28 digits.
        return {}
    before, after_symbol, digits, after = signed.groups()
    signs = before + after_symbol + after
    if signs not in ("", "+", "-", "\u2212", "()"):
        return {}
    sign = "" if signs in ("", "+") else "-"
    return {
        mark: Decimal(f"{sign}0{re.sub('[^0-9]', '', parts['whole'])}.{parts['fraction'] or 0}")
        for mark, number in _NUMBERS.items()
        if (parts := number.fullmatch(digits))
    }


def _days(text: str) -> dict[str, date]:
    """Which day the text names in each order that it allows."""
    if _SERIAL.fullmatch(text):
        return dict.fromkeys(DATE_ORDERS, _SERIAL_ZERO + timedelta(days=int(text[:5])))
    days = {}
    if parts := _YEAR_LAST.fullmatch(text):
        first, second, year = (
            int(parts[1]),
            int(parts[3]),
            2000 + int(parts[4]) if len(parts[4]) == 2 else int(parts[4]),
        )
        with suppress(ValueError):
            days["day-first"] = date(year, second, first)
        with suppress(ValueError):
            if parts[2] != ".":  # With dots the day comes first.
                days["month-first"] = date(year, first, second)
        return days
    with suppress(ValueError, ArithmeticError):
        # The parser fills what is missing from its default, so only a whole date comes out the same with two.
        one, other = (parser.parse(text, default=datetime(n, n, n, tzinfo=UTC), ignoretz=True).date() for n in (1, 3))
        if one == other:
            days = dict.fromkeys(DATE_ORDERS, one)
    return days
