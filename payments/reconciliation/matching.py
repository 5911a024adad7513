"""Matches staged lines with the ledger, in the database. `queries/` holds the statements."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any
from uuid import UUID

from django.db import connection

from core import clock
from core.ids import derived_id
from core.jobs import each
from core.locks import lock, locked
from core.unit import unit_of_work
from ledger.chart import Code
from payments import outcomes
from payments.models import Operation
from payments.providers.base import Kind, Outcome, Result
from payments.providers.reports.lines import Line, LineKind
from payments.reconciliation import bank, postings
from payments.reconciliation.models import Break, subledger_for

QUERIES = Path(__file__).with_name("queries")
MANY_ROWS = 2000
SENT = (Operation.Status.UNKNOWN, Operation.Status.PENDING)
MAY_STILL_MATCH = (Break.Kind.THEIRS_ONLY, Break.Kind.OTHER_AMOUNT, Break.Kind.OTHER_CURRENCY, Break.Kind.DUPLICATE)


def query(name: str, provider: str = "", **parameters: object) -> list[tuple[Any, ...]]:
    subledger = subledger_for(provider).id
    common = {
        "provider": provider,
        "subledger": subledger,
        "id_prefix": derived_id(subledger).hex[:16],
        "self_booking": [kind.value for kind in postings.SELF_BOOKING],
        "now": clock.now(),
    }
    return _fetch((QUERIES / f"{name}.sql").read_text(), common | parameters)


def _fetch(sql: str, parameters: Any = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []


def stage(lines: Iterable[tuple[int, Line]]) -> int:
    """Adds to the table that `stage.sql` made."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM staged LIMIT 0")
        types = [column.type_code for column in cursor.description]
        with cursor.copy("COPY staged FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(types)
            for number, line in lines:
                copy.write_row((number, *line))
        return cursor.rowcount


def resolve_operations(provider: str) -> None:
    """A staged line that settles an operation with no outcome is that outcome."""
    _fetch("ANALYZE staged (key, kind, amount, currency, reference, our_key)")
    each(query("unanswered", provider, statuses=list(SENT)), lambda line: _succeed(*line))


def _succeed(operation_id: UUID, payment_reference: str, reference: str) -> None:
    with locked(Operation, operation_id) as operation:
        own, second = (payment_reference, reference) if operation.kind == Kind.AUTHORIZE else (reference, "")
        if operation.status in SENT and own:
            detail = "A settlement report holds it."
            outcome = Outcome(result=Result.SUCCEEDED, reference=own, charge_reference=second, detail=detail)
            outcomes.record(operation, outcome)


def match(provider: str, report_id: UUID | None) -> None:
    """Stores, matches and books what is staged. The caller's transaction holds the provider's subledger."""
    # The planner needs only rough statistics here, and the usual sample takes ten times as long.
    _fetch("SET LOCAL work_mem = '128MB'; SET LOCAL jit = off; SET LOCAL default_statistics_target = 10")
    query("recognize", provider, report=report_id)
    query("match", provider)
    query("breaks", provider)
    if _fetch("SELECT FROM judged OFFSET %s LIMIT 1", [MANY_ROWS]):
        # A plan made for tables with none of this provider's rows would take quadratic time.
        _fetch("ANALYZE reconciliation_row (subledger), reconciliation_match (subledger), reconciliation_break")
    book_rows(provider)
    payouts = _fetch("SELECT id FROM judged WHERE kind = %s AND problem = ''", [LineKind.BANK_PAYOUT.value])
    bank.send_off(provider, [row_id for (row_id,) in payouts])
    bank.compare_with_rows(
        provider, [batch for (batch,) in _fetch("SELECT DISTINCT batch FROM summary WHERE batch <> ''")]
    )


def last_day() -> date | None:
    """Of the movements that were just matched."""
    return _fetch("SELECT max(last_day) FROM summary WHERE kind <> %s", [LineKind.BANK_PAYOUT.value])[0][0]


def book_rows(provider: str) -> None:
    """A report's rows make one posting a currency, so a million of them cost the ledger a few entries."""
    sums = _fetch(
        """SELECT report_id, s.kind, currency, net_currency, fee_entry IS NOT NULL, sum(amount), sum(fee), sum(net)
           FROM judged j JOIN seen s USING (id) WHERE j.problem = '' GROUP BY 1, 2, 3, 4, 5"""
    )
    by_report: defaultdict[UUID, postings.Legs] = defaultdict(postings.Legs)
    for report_id, kind, currency, net_currency, passed_on, *amounts in sums:
        figures = postings.Figures(kind, currency, net_currency, passed_on, *map(int, amounts))
        by_report[report_id].update(postings.row_legs(figures, postings.SELF_BOOKING.get(kind, Code.CLEARING)))
    for report_id, legs in by_report.items():
        postings.book(postings.SETTLED, report_id, provider, legs)


def match_again(provider: str) -> int:
    """Looks again at the rows with an open break, since our side of one may have come later."""
    subledger = subledger_for(provider)
    if not Break.within(subledger.id).filter(status=Break.Status.OPEN, kind__in=MAY_STILL_MATCH).exists():
        return 0
    query("stage")
    if query("stage_again", provider, kinds=list(MAY_STILL_MATCH)) == [(0,)]:
        return 0
    resolve_operations(provider)
    with unit_of_work():
        lock(subledger)
        match(provider, None)
        return _fetch("SELECT count(*) FROM judged WHERE problem = ''")[0][0]
