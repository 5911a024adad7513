"""The same calls over a million entries and over ten million, and what the rows take on disk."""

import random
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import requests
from django.conf import settings
from django.db import connection, transaction
from django.db.models import Model

from benchmarks.measure import Result, Run, median_ms, say, wait_until
from benchmarks.seed import NAME, book_plans, player, query
from core import clock
from core.models import Request
from ledger.models import Entry, Unrolled
from sandbox.client import SandboxClient
from schedules.models import Charge, Plan
from schedules.tasks import scan_charges
from wallets.models import Spend

ENTRIES_A_CHARGE = 10
TIMES = 101


def _bytes(*models: type[Model]) -> int:
    return sum(query("SELECT pg_total_relation_size(%s)", model._meta.db_table) for model in models)


def _copy(row: Model, count: int, **changed: str) -> None:
    table, columns = row._meta.db_table, [field.column for field in row._meta.concrete_fields]
    values = ", ".join(changed.get(column, f"model.{column}") for column in columns)
    query(
        f"""INSERT INTO {table} ({", ".join(columns)}) SELECT {values}
            FROM {table} model, generate_series(1, %s) n WHERE model.id = %s""",
        count,
        row.pk,
    )


@transaction.atomic
def _add_waiting_charges(count: int) -> None:
    book_plans(1, clock.now().date() + timedelta(days=1500))
    charge, salt = Charge.objects.order_by("-due_at", "-created_at")[0], uuid4().hex[:6]
    subledger, later = f"-abs(hashtextextended('{salt}' || n, 0))", "n * interval '1 second'"
    plan_id, charge_id = (f"encode(int8send({subledger}) || int8send({n}::bigint), 'hex')::uuid" for n in (0, 1))
    _copy(charge.plan, count, id=plan_id, subledger=subledger, booking=f"'{salt}' || n")
    times = {name: f"{name} + {later}" for name in ("due_at", "run_at")}
    _copy(charge, count, id=charge_id, subledger=subledger, plan_id=plan_id, **times)


def _grow(run: Run, entries: int) -> None:
    say(f"Growing to {entries:,} entries")
    spends = Path(__file__).with_name("history.sql").read_text()
    for days_ago in range((entries - Entry.objects.count()) // (2 * run.wallets), 0, -1):
        with connection.cursor() as cursor:
            cursor.execute(spends, {"at": clock.now() - timedelta(days=days_ago)})
    _add_waiting_charges(entries // ENTRIES_A_CHARGE - Charge.objects.count())
    wait_until(lambda: not Unrolled.objects.exists())
    query("VACUUM ANALYZE")
    query("CHECKPOINT")


def _logged_in() -> Callable[[str], object]:
    browser, console = requests.Session(), f"{settings.SANDBOX_URL}/admin"
    [token] = set(re.findall(r'csrfmiddlewaretoken" value="(\w+)', browser.get(f"{console}/login/").text))
    login = {"username": settings.SANDBOX_ADMIN_USER, "password": settings.SANDBOX_ADMIN_PASSWORD}
    browser.post(f"{console}/login/", login | {"csrfmiddlewaretoken": token})

    def open_page(path: str) -> None:
        response = browser.get(f"{console}/{path}")
        if not response.ok or "/login/" in response.url:
            raise RuntimeError(f"The console did not show {path}")

    return open_page


def _times(run: Run) -> dict[str, float]:
    api, open_page = SandboxClient(), _logged_in()

    def someone() -> str:
        return player(random.randrange(run.wallets))

    calls: dict[str, Callable[[], object]] = {
        "scan": scan_charges,
        "spend": lambda: api.post(f"wallets/{someone()}/spends", item="sword", expected_price=1),
        "balance": lambda: api.get(f"wallets/{someone()}"),
        "history": lambda: api.get(f"wallets/{someone()}/history", limit="3"),
        "search": lambda: open_page(f"find/?q={uuid4()}"),
        "the console's entries": lambda: open_page("ledger/entry/"),
        "trial balance": lambda: api.get("reports/trial-balance"),
        "merchant's statement": lambda: api.get("reports/merchant-statement", merchant=NAME, currency="EUR"),
        "wallet liability": lambda: api.get("reports/wallet-liability"),
    }
    return {name: median_ms(call, TIMES) for name, call in calls.items()}


def measure(run: Run) -> Iterator[Result]:
    def sizes() -> list[int]:
        return [
            Spend.objects.count(),
            _bytes(Request, Spend, Entry),
            Charge.objects.count(),
            _bytes(Charge),
            _bytes(Plan),
        ]

    _grow(run, run.sized(1_000_000))
    fewer, small, before = Entry.objects.count(), _times(run), sizes()
    _grow(run, 10 * fewer)
    spends, spend_bytes, charges, charge_bytes, plan_bytes = (
        new - old for new, old in zip(sizes(), before, strict=True)
    )
    more = Entry.objects.count()
    for name, milliseconds in _times(run).items():
        yield Result(
            f"Over {more:,} entries: {name}", milliseconds, "ms", f"over {fewer:,}", small[name], "at most 1.2"
        )
    yield Result("Disk for a spend", spend_bytes / spends, "bytes", target="600 bytes")
    yield Result("Disk for a waiting charge", charge_bytes / charges, "bytes", target="500 bytes")
    yield Result("Disk for its plan", plan_bytes / charges, "bytes")
