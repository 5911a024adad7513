"""The `reconcile` command on a million rows that match, beside Python's `csv` merely reading them."""

import csv
import json
import random
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from django.db import connection

from benchmarks.measure import Result, Run, median_ms, say, seconds_for
from benchmarks.seed import NAME, query
from core import clock
from core.money import to_major
from sandbox.simulator.reports import STRIPE_COLUMNS

SEEDED_TOGETHER = 50_000
# The command in a process of its own, which then tells its time in postings and its peak memory.
COMMAND = """
import sys, django
django.setup()
from django.core.management import call_command
from benchmarks.measure import seconds_for
from payments.reconciliation import matching
book = matching.book_rows
matching.book_rows = lambda *given: print(seconds_for(lambda: book(*given)))
call_command("reconcile", sys.argv[1], "--json")
print(open("/proc/self/status").read())
"""


def run_file(name: str, **parameters: Any) -> list[Any]:
    """For any thread, so it leaves no connection open."""
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(Path(__file__).with_name(name).read_text(), parameters)
        return cursor.fetchall()


def add_payments(count: int) -> list[tuple[str, int]]:
    """Returns what their references end in, and their amounts."""
    now = clock.now()
    return run_file(
        "payments.sql", count=count, salt=uuid4().hex, merchant=NAME, at=now, settle_at=now + timedelta(3650)
    )


def _row(name: str, amount: int, now: datetime) -> list[object]:
    moment, fee = f"{now:%Y-%m-%d %H:%M:%S}", amount * 29 // 1000
    gross, *figures = (to_major(figure, "EUR") for figure in (amount, fee, amount - fee))
    references = f"ch_{name}", f"pi_{name}", f"ch_{name}"
    return [f"txn_{name}", moment, moment, "eur", gross, *figures, "charge", "", *references, gross, "eur", ""]


def write_report(path: Path, rows: int) -> None:
    """Makes the payments too."""
    now, counts = clock.now(), [min(SEEDED_TOGETHER, rows - start) for start in range(0, rows, SEEDED_TOGETHER)]
    with path.open("w", newline="") as file, ThreadPoolExecutor(2) as threads:
        writer = csv.writer(file)
        writer.writerow(STRIPE_COLUMNS.split(","))
        for payments in threads.map(add_payments, counts):
            random.shuffle(payments)
            writer.writerows(_row(name, amount, now) for name, amount in payments)
    query("VACUUM ANALYZE payments_payment, payments_operation, ledger_entry")
    query("CHECKPOINT")


def _read(path: Path) -> None:
    with path.open(newline="") as file:
        deque(csv.reader(file), maxlen=0)


def measure(run: Run) -> Iterator[Result]:
    rows, printed = run.sized(1_000_000), list[str]()
    with TemporaryDirectory() as folder:
        say(f"Making {rows:,} payments and their report")
        write_report(path := Path(folder, "report.csv"), rows)
        reading = median_ms(lambda: _read(path), run.rounds) / 1000
        command = [sys.executable, "-c", COMMAND, str(path)]
        # One round only, since rows match once.
        seconds = seconds_for(lambda: printed.append(subprocess.check_output(command, text=True)))
    posting, counts, status = printed[0].split("\n", 2)
    if json.loads(counts)["matched"] != rows:
        raise RuntimeError(f"Not every row matched: {counts}")
    [peak_kb] = re.findall(r"VmHWM:\s+(\d+)", status)
    yield Result(f"Importing {rows:,} report rows", seconds - float(posting), "s", "csv's read", reading, "at most 20")
    yield Result("Their postings", float(posting), "s")
    yield Result("The import's peak memory", int(peak_kb) / 1000, "MB", target="300 MB")
