"""Matches staged lines with the ledger, in the database. `queries/` holds the statements."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any
from uuid import UUID

from django.db import connection
from msgspec.structs import astuple
from psycopg.copy import Copy, FileWriter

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

Stage = Callable[[], object]
SQL_TYPES = {str: "text", int: "bigint", date: "date", bool: "boolean"}
QUERIES = Path(__file__).with_name("queries")
MANY_ROWS = 2000
SENT = (Operation.Status.UNKNOWN, Operation.Status.PENDING)
MAY_STILL_MATCH = (Break.Kind.THEIRS_ONLY, Break.Kind.OTHER_AMOUNT, Break.Kind.OTHER_CURRENCY, Break.Kind.DUPLICATE)


def query(name: str, provider: str, **parameters: object) -> list[tuple[Any, ...]]:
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


@contextmanager
def spooled(lines: Iterable[tuple[int, Line]]) -> Iterator[Stage]:
    """Reads all the lines to disk, with no transaction open. Yields what stages them."""

    def stage() -> None:
        spool.seek(0)
        columns = ", ".join(Line.__struct_fields__)
        with connection.cursor() as cursor, cursor.copy(f"COPY staged (line, {columns}) FROM STDIN BINARY") as copy:
            copyfileobj(spool, copy)

    with TemporaryFile() as spool:
        with connection.cursor() as cursor, Copy(cursor.cursor, binary=True, writer=FileWriter(spool)) as copy:
            copy.set_types([SQL_TYPES[kind] for kind in (int, *Line.__annotations__.values())])
            for number, line in lines:
                copy.write_row((number, *astuple(line)))
        yield stage


@contextmanager
def staged(provider: str, stage: Stage) -> Iterator[None]:
    """A unit of work that has the lines in `staged`, and holds the provider's subledger.

    A line that settles an operation with no outcome is that outcome. It is recorded first, under its own locks, and
    the lines are then staged anew: behind PgBouncer no temporary table outlasts its transaction.
    """
    for is_first_look in (True, False):
        with unit_of_work():
            query("stage", provider)
            stage()
            _fetch("ANALYZE staged")
            answers = query("unanswered", provider, statuses=list(SENT)) if is_first_look else []
            if not answers:
                lock(subledger_for(provider))
                yield
                return
        each(answers, lambda answer: _succeed(*answer))


def _succeed(operation_id: UUID, payment_reference: str, reference: str) -> None:
    with locked(Operation, operation_id) as operation:
        own, second = (payment_reference, reference) if operation.kind == Kind.AUTHORIZE else (reference, "")
        if operation.status in SENT and own:
            detail = "A settlement report holds it."
            outcome = Outcome(result=Result.SUCCEEDED, reference=own, charge_reference=second, detail=detail)
            outcomes.record(operation, outcome)


def match(provider: str, report_id: UUID | None) -> None:
    """Stores, matches and books what is staged."""
    query("recognize", provider)
    query("match", provider, report=report_id)
    query("breaks", provider)
    if _fetch("SELECT FROM judged OFFSET %s LIMIT 1", [MANY_ROWS]):
        # A plan made for tables with none of this provider's rows would take quadratic time.
        _fetch("ANALYZE reconciliation_row (subledger), reconciliation_match (subledger), reconciliation_break")
    book_rows(provider, report_id)
    payouts = _fetch("SELECT id FROM judged WHERE kind = %s AND problem = ''", [LineKind.BANK_PAYOUT.value])
    bank.send_off(provider, [row_id for (row_id,) in payouts])
    bank.compare_with_rows(
        provider, [batch for (batch,) in _fetch("SELECT DISTINCT batch FROM summary WHERE batch <> ''")]
    )


def last_day() -> date | None:
    """Of the movements that were just matched."""
    return _fetch("SELECT max(last_day) FROM summary WHERE kind <> %s", [LineKind.BANK_PAYOUT.value])[0][0]


def book_rows(provider: str, new_report_id: UUID | None) -> None:
    """A report's rows make one posting a currency, so a million of them cost the ledger a few entries."""
    sums = _fetch(
        """SELECT held_report, s.kind, currency, net_currency, fee_entry IS NOT NULL, sum(amount), sum(fee), sum(net)
           FROM judged j JOIN staged s USING (id) WHERE j.problem = '' GROUP BY 1, 2, 3, 4, 5"""
    )
    by_report: defaultdict[UUID, postings.Legs] = defaultdict(postings.Legs)
    for report_id, kind, currency, net_currency, passed_on, *amounts in sums:
        figures = postings.Figures(kind, currency, net_currency, passed_on, *map(int, amounts))
        legs = postings.row_legs(figures, postings.SELF_BOOKING.get(kind, Code.CLEARING))
        by_report[report_id or new_report_id].update(legs)
    for report_id, legs in by_report.items():
        postings.book(postings.SETTLED, report_id, provider, legs)


def match_again(provider: str) -> int:
    """Looks again at the rows with an open break, since our side of one may have come later."""
    if not Break.within(subledger_for(provider).id).filter(status=Break.Status.OPEN, kind__in=MAY_STILL_MATCH).exists():
        return 0
    with staged(provider, lambda: query("stage_again", provider, kinds=list(MAY_STILL_MATCH))):
        match(provider, None)
        return _fetch("SELECT count(*) FROM judged WHERE problem = ''")[0][0]
