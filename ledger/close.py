"""Closes months, one after another. `ledger_post` moves whatever comes late to the open month."""

from datetime import date, datetime

from django.db import OperationalError, connection, transaction
from django.db.models import Min
from psycopg.errors import DeadlockDetected, LockNotAvailable

from core import clock
from core.refusals import Invalid, Refused
from ledger import calendar
from ledger.models import Entry, JournalBatch, Period
from ledger.refusals import LedgerRefusal
from ledger.selectors import totals

# New postings queue behind a close that waits, so it soon gives up. It outlasts PostgreSQL's one second
# before a deadlock check, which lets a queued posting pass if the close is waiting for that very one.
LOCK_WAIT = "2s"


def open_month() -> date:
    """The first day of the month that is next to close."""
    if latest := Period.objects.order_by("month").last():
        return calendar.month_after(latest.month)
    first_posted_at = Entry.objects.aggregate(at=Min("posted_at"))["at"]
    return calendar.day_of(first_posted_at or clock.now()).replace(day=1)


def balances_at(moment: datetime) -> list[list[object]]:
    return [[*key, amount] for key, amount in sorted(totals("account", "currency", before=moment).items()) if amount]


def check_closable(month: date) -> None:
    if Period.objects.filter(month__gte=month).exists():
        raise Refused(LedgerRefusal.PERIOD_CLOSED)
    if month != (first_open := open_month()):
        raise Invalid("month", f"The month to close next is {first_open:%B %Y}")
    if calendar.month_after(month) > calendar.today():
        raise Invalid("month", f"{month:%B %Y} has not ended")


@transaction.atomic
def close_month(month: date, closed_by: str, signed_off: dict[str, int]) -> Period:
    check_closable(month)  # A refusal need not hold up any posting.
    _wait_for_postings()
    check_closable(month)
    latest = Period.objects.order_by("month").last()
    ends_at = calendar.start_of(calendar.month_after(month))
    return Period.objects.create(
        month=month,
        starts_at=latest.ends_at if latest else calendar.start_of(month),
        ends_at=ends_at,
        closed_by=closed_by,
        signed_off=signed_off,
        balances=balances_at(ends_at),
    )


def can_reopen(period: Period) -> bool:
    """A later month's figures build on it, and so does the accounting system once it has the journal."""
    return not (Period.objects.filter(month__gt=period.month) or JournalBatch.objects.filter(period=period).exists())


@transaction.atomic
def reopen(period: Period) -> None:
    """A close that runs meanwhile waits for the lock that this takes, and then finds the month open."""
    Period.objects.select_for_update().filter(pk=period.pk).first()  # Waits for an export of its journal.
    if not can_reopen(period):
        raise Refused(
            LedgerRefusal.PERIOD_CLOSED, "Only the latest month reopens, and only until its journal is exported."
        )
    Period.objects.filter(pk=period.pk).delete()


def _wait_for_postings() -> None:
    """Every posting reads the periods, and so has either committed before this lock or sees the new period."""
    try:
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL lock_timeout = '{LOCK_WAIT}'; LOCK ledger_period")
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable | DeadlockDetected):
            raise
        raise Refused(
            LedgerRefusal.BOOKS_BUSY, "An import, an audit or a backup is using the books. Try again when it has ended."
        ) from None
