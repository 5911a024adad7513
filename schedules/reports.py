from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Count, F, QuerySet, Sum
from django.db.models.functions import TruncDate

from core import clock
from core.refusals import Invalid
from ledger import calendar
from ledger.reporting import AsOf, Between, Money, Month, Query, ReportRow, link, report
from schedules.models import LIVE, WAITING, Charge, MonthEnd

DAYS_AHEAD = 30

# Reads each plan as it stood then, so that a later move, refund or cancellation leaves the answer alone.
PREPAID = """
    WITH plan AS (
        SELECT subledger, id, booking, merchant_id, currency, coalesce((
            SELECT (before ->> 'check_in')::date FROM schedules_change moved
            WHERE (moved.subledger, plan_id) = (p.subledger, p.id) AND status = 'applied' AND created_at >= %(before)s
            ORDER BY version LIMIT 1
        ), check_in) AS check_in
        FROM schedules_plan p JOIN (
            SELECT subledger, id FROM schedules_plan WHERE check_in >= %(day)s
            UNION SELECT subledger, plan_id FROM schedules_change WHERE check_in NOTNULL AND created_at >= %(before)s
        ) AS ahead USING (subledger, id)
        WHERE created_at < %(before)s AND %(currency)s IN ('', currency) AND NOT EXISTS (
            SELECT FROM schedules_change ended
            WHERE (ended.subledger, plan_id) = (p.subledger, p.id) AND cancel AND created_at < %(before)s
        )
    ), prepaid AS (
        SELECT booking, plan.merchant_id, check_in, to_char(check_in, 'YYYY-MM') AS month, plan.currency, held
        FROM plan, LATERAL (
            SELECT -sum(e.amount)::bigint AS held FROM schedules_charge c
            JOIN payments_payment a ON (a.subledger, a.owner) = (c.subledger, c.id)
            JOIN ledger_entry e ON (e.subledger, e.cause) = (a.subledger, a.id)
            WHERE (c.subledger, c.plan_id) = (plan.subledger, plan.id) AND posted_at < %(before)s
              AND account IN ('clearing', 'refunds_due') AND kind <> 'dispute_fee'
        ) AS money WHERE check_in >= %(day)s AND held <> 0
    )"""


def _prepaid(query: AsOf, select: str, **more: str) -> Iterator[Any]:
    before = query.before or clock.now()
    with connection.chunked_cursor() as cursor:
        arguments: dict[str, Any] = {"before": before, "day": calendar.day_of(before), "currency": query.currency}
        cursor.execute(f"{PREPAID} {select}", arguments | more)
        yield from cursor


class PrepaymentRow(ReportRow):
    check_in_month: str
    currency: str
    bookings: int
    held: Money


@report
def prepayments(query: AsOf) -> Iterable[PrepaymentRow]:
    """Money taken for stays that had not begun, by month of check-in."""
    select = "SELECT month, currency, count(*), sum(held) FROM prepaid GROUP BY 1, 2 ORDER BY 1, 2"
    for month, currency, bookings, held in _prepaid(query, select):
        behind = link("prepaid-bookings", month=month, currency=currency, as_of=query.as_of)
        yield PrepaymentRow(month, currency, bookings, int(held), links={"held": behind})


class CheckInMonth(AsOf, kw_only=True):
    month: Month = ""


class PrepaidBookingRow(ReportRow):
    booking: str
    merchant: str
    check_in: date
    currency: str
    held: Money


@report
def prepaid_bookings(query: CheckInMonth) -> Iterable[PrepaidBookingRow]:
    """The bookings behind the prepayments. The `month` is that of check-in."""
    select = """SELECT booking, merchant_id, check_in, currency, held FROM prepaid
                WHERE %(month)s IN ('', month) ORDER BY check_in, booking"""
    for row in _prepaid(query, select, month=query.month):
        behind = link("entries", owner=f"booking:{row[0]}", to=query.as_of)
        yield PrepaidBookingRow(*row, links={"held": behind})


def _charges(query: Query, **where: Any) -> QuerySet[Charge, Any]:
    charges = Charge.objects.filter(**where)
    return charges.annotate(currency=F("plan__currency")).filter(**query.in_currency)


def _upcoming(query: Between) -> QuerySet[Charge, Any]:
    horizon = {"due_at__lt": calendar.end_of(calendar.today() + timedelta(days=DAYS_AHEAD))}
    return _charges(query, status__in=WAITING, **horizon | query.covering("due_at"))


class AtMonthEnd(Query, kw_only=True):
    month_end: Month = ""


class Upcoming(Between, kw_only=True):
    month_end: Month = ""


def _kept(query: AtMonthEnd | Upcoming, column: str, row_type: type[ReportRow]) -> list[Any]:
    rows = MonthEnd.objects.filter(month=f"{query.month_end}-01").values_list(column, flat=True).first()
    if rows is None:
        raise Invalid("month_end", "Expected a month that ended while Quittance was running")
    return [msgspec.convert(row | {"links": {}}, row_type) for row in rows if query.currency in ("", row["currency"])]


class UpcomingRow(ReportRow):
    day: date
    currency: str
    charges: int
    amount: Money


@report
def upcoming_charges(query: Upcoming) -> Iterable[UpcomingRow]:
    """The plans' parts that wait to be charged, by the day that they are due. Without an end, the next 30 days."""
    if query.month_end and (query.start or query.to):
        raise Invalid("month_end", "Expected it alone, with no `from` or `to`")
    return _kept(query, "upcoming", UpcomingRow) if query.month_end else _by_day(query)


def _by_day(query: Between) -> Iterator[UpcomingRow]:
    by_day = _upcoming(query).values_list(TruncDate("due_at", tzinfo=calendar.zone()), "plan__currency")
    for day, currency, count, amount in sorted(by_day.annotate(Count("id"), Sum("amount"))):
        behind = link("waiting-charges", **{"from": day}, to=day, currency=currency)
        yield UpcomingRow(day, currency, count, amount, links={"amount": behind})


class ChargeRow(ReportRow):
    due_at: datetime
    booking: str
    merchant: str
    failure_code: str
    currency: str
    amount: Money
    days_overdue: int


def _listed(charges: QuerySet[Charge, Any]) -> Iterator[ChargeRow]:
    columns = "due_at", "plan__booking", "plan__merchant_id", "failure_code", "currency", "amount"
    now = clock.now()
    for row in charges.order_by("due_at", "id").values_list(*columns).iterator():
        yield ChargeRow(*row, days_overdue=max((now - row[0]).days, 0))  # type: ignore[misc]


@report
def waiting_charges(query: Between) -> Iterable[ChargeRow]:
    """The parts behind the upcoming charges."""
    return _listed(_upcoming(query))


@report
def failed_charges(query: AtMonthEnd) -> Iterable[ChargeRow]:
    """The parts that have failed for good and are still owed, oldest first."""
    if query.month_end:
        return _kept(query, "failed", ChargeRow)
    return _listed(_charges(query, status=Charge.Status.FAILED, plan__status__in=LIVE))


def keep_month_end(month: date) -> bool:
    """Returns whether it was not kept yet."""
    rows = {
        "upcoming": lambda: msgspec.to_builtins(list(upcoming_charges(Upcoming()))),
        "failed": lambda: msgspec.to_builtins(list(failed_charges(AtMonthEnd()))),
    }
    return MonthEnd.objects.get_or_create(month=month, defaults=rows)[1]
