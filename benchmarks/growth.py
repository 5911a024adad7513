"""The same calls over a million entries and over ten million, and what the rows take on disk."""

import re
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

import requests
from django.conf import settings
from django.db import transaction
from django.db.models import Model

from benchmarks.imports import add_payments, run_file
from benchmarks.measure import Result, Run, say, seconds_for, wait_until
from benchmarks.seed import NAME, book_plans, player, query
from core import clock
from core.models import Request
from ledger.models import Entry, Unrolled
from sandbox.client import SandboxClient
from schedules.models import Charge, Plan
from schedules.tasks import scan_charges
from wallets.models import Spend, player_subledger

ENTRIES_A_CHARGE = 10
ENTRIES_A_PAYMENT = 100
PLAYING_TOGETHER = 1000
HISTORY = timedelta(days=100)
PLAYERS_TIMED = 50
PASSES = 3
CONTROL = "a call that reads no growing table"


def _bytes(*models: type[Model]) -> int:
    return sum(query("SELECT pg_total_relation_size(%s)", model._meta.db_table) for model in models)


def _sizes() -> list[int]:
    return [Spend.objects.count(), _bytes(Request, Spend, Entry), Charge.objects.count(), _bytes(Charge), _bytes(Plan)]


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


def _add_spends(wallets: list[int], turns: int, since: datetime, until: datetime) -> None:
    """The players come in groups, one after another, so the index pages that are being written stay in memory."""
    groups = [wallets[start : start + PLAYING_TOGETHER] for start in range(0, len(wallets), PLAYING_TOGETHER)]
    stay = (until - since) / len(groups)
    for number, group in enumerate(groups):
        run_file("history.sql", wallets=group, turns=turns, since=since + number * stay, turn_takes=stay / turns)


def _grow(run: Run, entries: int, since: datetime, until: datetime) -> None:
    say(f"Growing to {entries:,} entries")
    wallets = sorted(player_subledger(player(number)).id for number in range(run.wallets))
    turns = max(round((entries - Entry.objects.count()) / 2 / run.wallets), 1)
    with ThreadPoolExecutor(1) as thread:
        spends = thread.submit(_add_spends, wallets, turns, since, until)
        _add_waiting_charges(entries // ENTRIES_A_CHARGE - Charge.objects.count())
        spends.result()
    wait_until(lambda: not Unrolled.objects.exists())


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
    """Medians, in ms. The calls take turns, so that a slow spell of the machine is a few outliers for each."""
    query("VACUUM ANALYZE")
    query("CHECKPOINT")
    api, open_page = SandboxClient(), _logged_in()
    calls: dict[str, Callable[[str], object]] = {
        "scan": lambda _: scan_charges(),
        "spend": lambda name: api.post(f"wallets/{name}/spends", item="sword", expected_price=1),
        "balance": lambda name: api.get(f"wallets/{name}"),
        "history": lambda name: api.get(f"wallets/{name}/history", limit="3"),
        "search": lambda _: open_page(f"find/?q={uuid4()}"),
        "the console's entries": lambda _: open_page("ledger/entry/"),
        "trial balance": lambda _: api.get("reports/trial-balance"),
        "merchant's statement": lambda _: api.get("reports/merchant-statement", merchant=NAME, currency="EUR"),
        "wallet liability": lambda _: api.get("reports/wallet-liability"),
        CONTROL: lambda _: api.get(f"merchants/{NAME}"),
    }
    players = [player(number * run.wallets // PLAYERS_TIMED) for number in range(PLAYERS_TIMED)] * (1 + PASSES)
    rounds = [{work: seconds_for(partial(call, name)) for work, call in calls.items()} for name in players]
    # The first pass over the players only warms the caches.
    return {work: 1000 * statistics.median(seconds[work] for seconds in rounds[PLAYERS_TIMED:]) for work in calls}


def measure(run: Run) -> Iterator[Result]:
    now, entries = clock.now(), run.sized(1_000_000)
    add_payments(entries // ENTRIES_A_PAYMENT)
    _grow(run, entries, now - HISTORY, now - HISTORY * 0.9)
    fewer, small = Entry.objects.count(), _times(run)

    add_payments(9 * entries // ENTRIES_A_PAYMENT)
    before = _sizes()
    _grow(run, 10 * fewer, now - HISTORY * 0.9, now)
    spends, spend_bytes, charges, charge_bytes, plan_bytes = (
        new - old for new, old in zip(_sizes(), before, strict=True)
    )
    more, large = Entry.objects.count(), _times(run)
    # Minutes lie between the two sizes, and the machine's own speed changes in that time.
    drift = Result(f"Drift: {CONTROL}", large.pop(CONTROL), "ms", "before", small[CONTROL])
    yield drift
    for work, milliseconds in large.items():
        beside = f"over {fewer:,}, times the drift", small[work] * drift.value / drift.peer_value
        yield Result(f"Over {more:,} entries: {work}", milliseconds, "ms", *beside, "at most 1.2")
    yield Result("Disk for a spend", spend_bytes / spends, "bytes", target="600 bytes")
    yield Result("Disk for a waiting charge", charge_bytes / charges, "bytes", target="500 bytes")
    yield Result("Disk for its plan", plan_bytes / charges, "bytes")
