"""The balance platform accounting report: a row for each status of each leg of a transfer."""

import csv
import io
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from core.money import to_major
from sandbox.simulator.books import Books
from sandbox.simulator.records import DailyReport, Movement, Payout
from sandbox.simulator.reports import ADYEN_ZONE, is_in_accounting_report
from sandbox.simulator.wire import Json, Wire

COLUMNS = (
    "BalancePlatform,AccountHolder,BalanceAccount,Transfer Id,Transaction Id,Category,Status,Type,Booking Date,"
    "Booking Date TimeZone,Value Date,Value Date TimeZone,Currency,Amount,Payment Currency,Received (PC),"
    "Reserved (PC),Balance (PC),Reference,Description,Counterparty Balance Account Id,Psp Payment Psp Reference"
)
PLATFORM = "QuittancePlatform"
FOLDER = f"/balanceplatform/reportDownload/v1/{PLATFORM}"
MERCHANTS_ACCOUNT = "BA00000000000000000000002"  # Stands for each test account, whose name is not in Adyen's form.


def name_for(day: date) -> str:
    return f"balanceplatform_accounting_report_{day:%Y_%m_%d}.csv"


def schedule(books: Books, payout: Payout) -> None:
    """A day on which a transfer moved money gets a report at its end."""
    day = books.now.astimezone(UTC).date()
    report = DailyReport(id=name_for(day), provider=payout.provider)
    books.schedule(announce_report, report, datetime.combine(day + timedelta(days=1), time(), UTC) - books.now)


def announce_report(books: Books, name: str) -> None:
    books.announce(DailyReport(id=name, provider="adyen"))


def of_day(wire: Wire, name: str) -> str | None:
    today = wire.books.now.astimezone(UTC).date()
    days = ((each, each.created_at.astimezone(UTC).date()) for each in wire.books.movements.values())
    movements = [each for each, day in days if day < today and name_for(day) == name]
    return write(wire, movements) if any(is_in_accounting_report(wire.books, each) for each in movements) else None


def write(wire: Wire, movements: list[Movement]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS.split(","))
    writer.writeheader()
    writer.writerows(row for each in movements if each.provider == wire.name for row in _rows(wire, each))
    return text.getvalue()


def _rows(wire: Wire, movement: Movement) -> Iterator[Json]:
    ours, amount = wire.settings["balance_account"], movement.signed_amount
    if movement.kind == "capture":  # A payment with no splits lands in the platform's own account.
        cells = {
            "Category": "platformPayment",
            "Type": "capture",
            "Psp Payment Psp Reference": movement.payment_reference,
        }
        yield from _leg(movement, ours, f"P{movement.id}", amount - movement.fee, "captured", cells)
    elif is_in_accounting_report(wire.books, movement):
        category = wire.books.payouts[movement.reference].category
        cells = {"Category": category, "Type": f"{category}Transfer", "Reference": movement.key}
        status, other = "booked" if amount < 0 else "returned", "Counterparty Balance Account Id"
        theirs = MERCHANTS_ACCOUNT if category == "internal" else ""
        yield from _leg(movement, ours, movement.reference, amount, status, cells | {other: theirs})
        if theirs:
            yield from _leg(movement, theirs, f"T{movement.reference}", -amount, status, cells | {other: ours})


def _leg(movement: Movement, account: str, transfer: str, amount: int, status: str, cells: Json) -> Iterator[Json]:
    booked = movement.created_at.astimezone(ADYEN_ZONE)
    steps = {"received": (1, 0, 0), "authorised": (-1, 1, 0), status: (0, -1, 1)}
    for step, signs in ({status: (0, 0, 1)} if status == "returned" else steps).items():
        figures = (to_major(sign * amount, movement.currency) for sign in signs)
        yield {
            "BalancePlatform": PLATFORM,
            "AccountHolder": f"AH{account[2:]}",
            "BalanceAccount": account,
            "Transfer Id": transfer,
            "Transaction Id": f"EV{movement.id}{account[-1]}{movement.currency}" if step == status else "",
            "Status": step,
            **dict.fromkeys(("Booking Date", "Value Date"), f"{booked:%Y-%m-%d %H:%M:%S}"),
            **dict.fromkeys(("Booking Date TimeZone", "Value Date TimeZone"), booked.tzname()),
            **dict.fromkeys(("Currency", "Payment Currency"), movement.currency),
            "Amount": to_major(amount, movement.currency),
            **dict(zip(("Received (PC)", "Reserved (PC)", "Balance (PC)"), figures, strict=True)),
            **cells,
        }
