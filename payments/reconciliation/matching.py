"""Matches staged lines with the ledger, in the database, and books those that agree."""

import json
from collections import defaultdict
from datetime import timedelta
from uuid import UUID

from core.db.transaction import Transaction
from ledger.chart import Code
from payments.providers.reports.lines import LineKind
from payments.reconciliation import bank, mending, outstanding, postings, queries, staging
from payments.reconciliation.models import Break, Report, subledger_for

MANY_ROWS = 2000
MAY_STILL_MATCH: list[str] = [
    Break.Kind.THEIRS_ONLY,
    Break.Kind.OTHER_AMOUNT,
    Break.Kind.OTHER_CURRENCY,
    Break.Kind.DUPLICATE,
]


def match_report(tx: Transaction, report: Report) -> None:
    """Its lines are staged. Sets its figures."""
    _match(tx, report.provider, report.id)
    [(report.first_day, report.last_day)] = queries.execute(
        "SELECT min(first_day), max(last_day) FROM summary WHERE kind <> 'bank_payout'"
    )
    if report.last_day:  # The reports of later days may be next in line, so their items are left to the job.
        outstanding.flag_overdue(report.provider, report.last_day, report.scope)
    open_payouts = outstanding.open_items(report.provider).filter(outstanding.IS_PAYOUT).values_list("id", flat=True)
    [(report.rows, unmatched, report.left_out, totals)] = queries.run(
        "count",
        report.provider,
        report=report.id,
        scope=report.scope,
        open_payouts=list(open_payouts) if report.scope else [],
        first_imported_at=report.created_at,
        first_day=report.first_day,
        last_day=report.last_day,
        due_until=outstanding.overdue_before().date() - timedelta(days=1),
    )
    report.matched, report.totals = report.rows - unmatched, json.loads(totals or "{}")


def match_again(provider: str) -> int:
    """Looks again at the rows with an open break, since our side of one may have come later, or can now be booked."""
    matched = _match_broken_rows(provider)
    while mending.book_unmatched_rows(provider):
        matched += _match_broken_rows(provider)
    return matched


def _match_broken_rows(provider: str) -> int:
    if not Break.within(subledger_for(provider).id).filter(status=Break.Status.OPEN, kind__in=MAY_STILL_MATCH).exists():
        return 0
    with staging.staged(provider, lambda: staging.add_broken_rows(provider, MAY_STILL_MATCH)) as tx:
        _match(tx, provider, None)
        return queries.execute("SELECT count(*) FROM judged WHERE problem = ''")[0][0]


def _match(tx: Transaction, provider: str, report_id: UUID | None) -> None:
    for step in ("recognize", "match", "breaks"):
        queries.run(step, provider, report=report_id)
    if queries.execute("SELECT FROM judged OFFSET %s LIMIT 1", [MANY_ROWS]):
        # A plan made for tables with none of this provider's rows would take quadratic time.
        queries.execute(
            "ANALYZE reconciliation_row (subledger), reconciliation_match (subledger), reconciliation_break"
        )
    book_rows(tx, provider, report_id)
    payouts = queries.execute("SELECT id FROM judged WHERE kind = %s AND problem = ''", [LineKind.BANK_PAYOUT])
    bank.send_off(provider, [row_id for (row_id,) in payouts])
    batches = queries.execute("SELECT DISTINCT batch FROM summary WHERE batch <> ''")
    bank.compare_with_rows(provider, [batch for (batch,) in batches])


def book_rows(tx: Transaction, provider: str, report_id: UUID | None) -> None:
    """The rows that a report was the first to bring make one posting a currency, however many they are."""
    sums = queries.execute(
        """SELECT coalesce(held_report, %s), s.kind, currency, net_currency, fee_entry IS NOT NULL,
               judged.cause IS NULL,
               sum(amount), sum(fee), sum(net)
           FROM judged JOIN staged s USING (id) WHERE problem = '' GROUP BY 1, 2, 3, 4, 5, 6""",
        [report_id],
    )
    by_report: defaultdict[UUID, postings.Legs] = defaultdict(postings.Legs)
    for first_report, kind, currency, net_currency, passed_on, names_nothing, *amounts in sums:
        figures = postings.Figures(kind, currency, net_currency, passed_on, *map(int, amounts))
        if names_nothing and kind not in postings.SELF_BOOKING:
            legs = postings.other_applications_legs(figures)
        else:
            legs = postings.row_legs(figures, postings.SELF_BOOKING.get(kind, Code.CLEARING))
        by_report[first_report].update(legs)
    for first_report, legs in by_report.items():
        postings.book(tx, postings.SETTLED, first_report, provider, legs)
