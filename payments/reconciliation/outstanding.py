"""Our side: the entries in `clearing` that no report has settled. Together they are its balance."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from uuid import UUID

from django.conf import settings
from django.db.models import BooleanField, Exists, Min, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Greatest

from core import clock
from core.ids import derived_id, random_id, subledger_of
from ledger.chart import Code
from ledger.models import Entry
from payments.providers.reports.lines import Scope
from payments.reconciliation.models import Break, Feed, Match, Report, Row, subledger_for

REPORT_DUE_AFTER = timedelta(hours=37)  # From the start of its day. Stripe's is ready after 36.
IS_PAYOUT = Q(kind__in=["payout_confirmed", "payout_failed"])
ENTRIES_IN: dict[str, Q] = {Scope.ALL: Q(), Scope.PAYMENTS: ~IS_PAYOUT, Scope.PAYOUTS: IS_PAYOUT}
# An entry from before the last check is matched, or has had a break.
RECENT_OR_TROUBLED = """(subledger, id) IN (
    SELECT subledger, id FROM ledger_entry WHERE account = 'clearing' AND party = %s AND posted_at >= %s
    UNION ALL
    SELECT core_subledger_of(cause), entry FROM reconciliation_break WHERE subledger = %s AND entry IS NOT NULL
)"""


def overdue_before() -> datetime:
    """The start of the provider's normal delay. Weekends do not count."""
    moment, days_left = clock.now().astimezone(UTC), settings.SETTLEMENT_WORKING_DAYS
    if moment.weekday() >= 5:  # The weekend's hours would otherwise pass for Friday's.
        moment = datetime.combine(moment.date() + timedelta(days=7 - moment.weekday()), time(), UTC)
    while days_left:
        moment -= timedelta(days=1)
        days_left -= moment.weekday() < 5
    return moment


def open_items(provider: str) -> QuerySet[Entry]:
    subledger = subledger_for(provider).id
    # What is posted in the provider's own subledger settles the items, and is none itself.
    entries = Entry.objects.filter(account=Code.CLEARING, party=provider).exclude(subledger=subledger)
    if checked_until := Feed.objects.filter(pk=provider).values_list("checked_until", flat=True).first():
        entries = entries.filter(RawSQL(RECENT_OR_TROUBLED, [provider, checked_until, subledger], BooleanField()))
    return entries.exclude(Exists(Match.within(subledger).filter(entry=OuterRef("id"))))


def rows_of(provider: str, cause: UUID) -> QuerySet[Row]:
    """The report rows that settled a payment's entries."""
    subledger = subledger_for(provider).id
    entries = Entry.within(subledger_of(cause)).filter(cause=cause, account=Code.CLEARING)
    matches = Match.within(subledger).filter(entry__in=list(entries.values_list("id", flat=True)))
    return Row.within(subledger).filter(id__in=matches.values("row")).order_by("day", "id")


def flag_overdue(provider: str, last_day: date, scope: str = Scope.ALL) -> int:
    """Opens a break for each overdue item up to that day that has none. The caller holds the provider's subledger."""
    subledger = subledger_for(provider).id
    before = min(overdue_before(), datetime.combine(last_day, time.max, UTC))
    flagged = Break.within(subledger).filter(status=Break.Status.OPEN, entry__isnull=False)
    flagged_entries = set(flagged.values_list("entry", flat=True))
    overdue = open_items(provider).filter(posted_at__lt=before)
    breaks: Iterator[Break] = (
        Break(
            id=random_id(subledger),
            subledger=subledger,
            provider=provider,
            kind=Break.Kind.OURS_ONLY,
            entry=entry.id,
            cause=entry.cause,
            amount=entry.amount,
            currency=entry.currency,
            day=entry.posted_at.astimezone(UTC).date(),
        )
        for entry in overdue.filter(ENTRIES_IN[scope]).iterator()
        if entry.id not in flagged_entries
    )
    count = 0
    while batch := list(islice(breaks, 2000)):
        count += len(Break.objects.bulk_create(batch))
    if scope:  # The other items have not been checked.
        before = overdue.exclude(ENTRIES_IN[scope]).aggregate(first=Min("posted_at"))["first"] or before
    # Days have passed since `before`, so no entry can still commit with an earlier time.
    Feed.objects.get_or_create(pk=provider)
    Feed.objects.filter(pk=provider).update(checked_until=Greatest("checked_until", before))
    return count


def unreported_days(provider: str) -> list[date]:
    return sorted({*_unreported_days(provider, Scope.PAYMENTS), *_unreported_days(provider, Scope.PAYOUTS)})


def _unreported_days(provider: str, scope: Scope) -> list[date]:
    """The days on which such money moved, whose report is due, and which no report covers."""
    due = datetime.combine((clock.now() - REPORT_DUE_AFTER).astimezone(UTC), time.max, UTC)
    reports = Report.within(subledger_for(provider).id).filter(scope__in=[Scope.ALL, scope])
    moments = (
        open_items(provider).filter(ENTRIES_IN[scope], posted_at__lte=due).datetimes("posted_at", "day", tzinfo=UTC)
    )
    days = (moment.date() for moment in moments)
    return [day for day in days if not reports.filter(first_day__lte=day, last_day__gte=day).exists()]


def note_missing_reports(provider: str) -> None:
    """Lists each unreported day among the reports, for as long as it is one. The caller holds the subledger."""
    subledger = subledger_for(provider).id
    names = {day: f"No report covers the payouts of {day}" for day in _unreported_days(provider, Scope.PAYOUTS)}
    names |= {day: f"No report covers {day}" for day in _unreported_days(provider, Scope.PAYMENTS)}
    missing = [
        Report(
            id=derived_id(subledger, "missing report", name),
            subledger=subledger,
            provider=provider,
            name=name,
            source="the hourly job",
            status=Report.Status.MISSING,
        )
        for name in names.values()
    ]
    Report.within(subledger).filter(status=Report.Status.MISSING).exclude(pk__in=[day.id for day in missing]).delete()
    Report.objects.bulk_create(missing, ignore_conflicts=True)
