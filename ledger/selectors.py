"""Reads the ledger."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from django.db import connection, transaction
from django.db.models import Q, QuerySet, Sum

from core.db.snapshots import one_snapshot
from ledger.models import Balance, Entry, Rollup, Unrolled


def balances(subledger: int, currency: str) -> Counter[str]:
    """A subledger's guarded accounts. Debts are negative."""
    return Counter(dict(Balance.within(subledger).filter(currency=currency).values_list("account", "balance")))


@contextmanager
def _between_roll_ups() -> Iterator[None]:
    """A roll-up commits on a cluster's nodes one after another, and a reader must not fall in between."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK ledger_rollup IN ROW SHARE MODE")
        yield
        transaction.set_rollback(True)  # Frees the lock, however long the caller's transaction lasts.


@contextmanager
def books_snapshot() -> Iterator[None]:
    """`one_snapshot`, for reads that include `totals`."""
    with one_snapshot():
        with _between_roll_ups():
            Unrolled.objects.filter(pk=0).count()  # Each node takes its snapshot when it is first asked.
        yield


def totals(*by: str, before: datetime | None = None, **where: Any) -> Counter[tuple[str, ...]]:
    """Sums entries by any of account, party, currency and kind, from the roll-ups and what has come since."""
    sources: list[QuerySet[Any]] = [Rollup.objects.filter(span="year"), Unrolled.objects.all()]
    if before:
        hour = before.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
        day = hour.replace(hour=0)
        month = day.replace(day=1)
        year = month.replace(month=1)
        whole_spans = (
            Q(span="year", starts_at__lt=year)
            | Q(span="month", starts_at__gte=year, starts_at__lt=month)
            | Q(span="day", starts_at__gte=month, starts_at__lt=day)
            | Q(span="hour", starts_at__gte=day, starts_at__lt=hour)
        )
        sources = [
            Rollup.objects.filter(whole_spans),
            Unrolled.objects.filter(starts_at__lt=hour),
            Entry.objects.filter(posted_at__gte=hour, posted_at__lt=before),
        ]
    first, *others = (rows.filter(**where).values_list(*by).annotate(total=Sum("amount")) for rows in sources)
    sums: Counter[tuple[str, ...]] = Counter()
    with _between_roll_ups():
        for *group, amount in first.union(*others, all=True):
            sums[tuple(group)] += int(amount)
    return sums


def changes(*by: str, since: datetime | None, before: datetime | None, **where: Any) -> Counter[tuple[str, ...]]:
    """Like `totals`, for the entries between two times."""
    with books_snapshot():
        sums = totals(*by, before=before, **where)
        if since:
            sums.subtract(totals(*by, before=since, **where))
    return sums
