"""Puts lines in the temporary table `staged`, each with the payment or payout that it names."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from itertools import islice
from uuid import UUID

from django.db import connection
from msgspec.structs import astuple

from core.jobs import each
from core.locks import lock, locked
from core.unit import unit_of_work
from payments import outcomes
from payments.models import Operation
from payments.providers.base import Kind, Outcome, Result
from payments.providers.reports.lines import Line
from payments.reconciliation import queries
from payments.reconciliation.models import subledger_for

STAGED_TOGETHER = 25_000
SQL_TYPES = {str: "text", int: "bigint", date: "date", bool: "boolean"}
SENT = [Operation.Status.UNKNOWN, Operation.Status.PENDING]


@contextmanager
def staged(provider: str, fill: Callable[[], object]) -> Iterator[None]:
    """A unit of work that has the lines that `fill` adds, and holds the provider's subledger.

    A line that settles an operation with no outcome is that outcome. It is recorded first, under its own locks, and
    the lines are then staged anew, since behind PgBouncer no temporary table outlasts its transaction.
    """
    for is_first_look in (True, False):
        with unit_of_work():
            queries.run("stage", provider)
            fill()
            queries.fetch("ANALYZE staged")
            answers = queries.run("unanswered", provider, statuses=SENT) if is_first_look else []
            if not answers:
                lock(subledger_for(provider))
                yield
                return
        each(answers, lambda answer: _succeed(*answer))


def add_lines(provider: str, lines: Iterator[tuple[int, Line]]) -> None:
    """A second thread reads the next batch while the database looks up this one."""
    with ThreadPoolExecutor(1) as reader, connection.cursor() as cursor:
        ahead, has_more = reader.submit(list, islice(lines, STAGED_TOGETHER)), True
        while has_more:
            with cursor.copy("COPY incoming FROM STDIN (FORMAT BINARY)") as copy:
                # The server does not take a wait in here for silence. An error is raised outside, to stay off its log.
                batch = [] if ahead.exception() else ahead.result()
                copy.set_types([SQL_TYPES[kind] for kind in (int, *Line.__annotations__.values())])
                for number, line in batch:
                    copy.write_row((number, *astuple(line)))
            if has_more := len(ahead.result()) == STAGED_TOGETHER:
                ahead = reader.submit(list, islice(lines, STAGED_TOGETHER))
            queries.run("look_up", provider)


def add_broken_rows(provider: str, kinds: list[str]) -> None:
    queries.run("stage_again", provider, kinds=kinds)
    queries.run("look_up", provider)


def _succeed(operation_id: UUID, payment_reference: str, reference: str) -> None:
    with locked(Operation, operation_id) as operation:
        own, second = (payment_reference, reference) if operation.kind == Kind.AUTHORIZE else (reference, "")
        if operation.status in SENT and own:
            detail = "A settlement report holds it."
            outcome = Outcome(result=Result.SUCCEEDED, reference=own, charge_reference=second, detail=detail)
            outcomes.record(operation, outcome)
