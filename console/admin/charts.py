"""Home's charts. Each reads roll-ups or a bounded number of rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.conf import settings
from django.db.models import OuterRef, Q, Subquery, Sum
from django.db.models.functions import TruncDate

from core import clock
from core.exports import Amount
from core.money import display
from ledger.chart import Code
from ledger.models import Rollup, Unrolled
from schedules.models import Charge, Plan

DAYS = 14
CHARGES_SAMPLED = 10_000


@dataclass
class Chart:
    """Amounts by day, in one currency."""

    currency: str
    by_day: dict[date, int]

    @property
    def total(self) -> Amount:
        return Amount(sum(self.by_day.values()), self.currency)

    @property
    def bars(self) -> list[tuple[date, str, int]]:
        """Each day with its amount in words, and its height in percent."""
        top = max(*self.by_day.values(), 1)
        return [(day, display(amount, self.currency), 100 * amount // top) for day, amount in self.by_day.items()]


def _charts(first_day: date, sums: Iterable[tuple[str, date, int]]) -> list[Chart]:
    """The currency that is used on the most days comes first."""
    by_currency: defaultdict[str, Counter[date]] = defaultdict(Counter)
    for currency, day, amount in sums:
        by_currency[currency][max(day, first_day)] += int(amount)
    days = [first_day + timedelta(days=number) for number in range(DAYS)]
    ranked = sorted(by_currency, key=lambda currency: (-len(by_currency[currency]), currency))
    return [Chart(currency, {day: by_currency[currency][day] for day in days}) for currency in ranked]


def volume() -> list[Chart]:
    first_day = clock.now().date() - timedelta(days=DAYS - 1)
    # Read at the providers, who are few, and not at the merchants.
    captures = Q(party__in=settings.PROVIDERS, account=Code.CLEARING, kind__in=["capture", "capture_confirmed"])
    captures &= Q(starts_at__gte=datetime.combine(first_day, time(), UTC))
    rolled, unrolled = (
        rows.filter(captures).values_list("currency", TruncDate("starts_at")).annotate(debits=-Sum("amount"))
        for rows in (Rollup.objects.filter(span=Rollup.Span.DAY), Unrolled.objects.all())
    )
    return _charts(first_day, rolled.union(unrolled, all=True))


def coming_due() -> tuple[list[Chart], bool]:
    """Each booking's next charge, and whether there were too many to take them all."""
    today = clock.now().date()
    soon = Charge.objects.filter(run_at__lt=datetime.combine(today + timedelta(days=DAYS), time(), UTC))
    sums, is_cut_short = [], False
    for provider in settings.PROVIDERS:
        currency = Plan.objects.filter(subledger=OuterRef("subledger"), pk=OuterRef("plan")).values("currency")
        charges = soon.filter(provider=provider).order_by("run_at")
        rows = list(charges.values_list(Subquery(currency), TruncDate("run_at"), "amount")[:CHARGES_SAMPLED])
        sums += rows
        is_cut_short |= len(rows) == CHARGES_SAMPLED
    return _charts(today, sums), is_cut_short
