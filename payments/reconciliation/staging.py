"""Puts lines in the temporary table `staged`, each with the payment or payout that it names."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from itertools import islice

from django.db import connection
from msgspec.structs import astuple

from core.db.transaction import Transaction, locking
from payments.providers.reports.lines import Line
from payments.reconciliation import queries
from payments.reconciliation.models import IMPORT_WAIT_SECONDS, subledger_for

STAGED_TOGETHER = 25_000
SQL_TYPES = {str: "text", int: "bigint", date: "date", bool: "boolean"}


@contextmanager
def staged(provider: str, fill: Callable[[], object]) -> Iterator[Transaction]:
    """A transaction that has the lines that `fill` adds, and holds the provider's subledger."""
    with locking(wait_seconds=IMPORT_WAIT_SECONDS) as tx:
        queries.run("stage", provider)
        fill()
        queries.execute("ANALYZE staged")
        tx.lock(subledger_for(provider))
        yield tx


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
