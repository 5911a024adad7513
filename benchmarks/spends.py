"""Spends in SQL, over HTTP and in batches, beside pgledger and django-hordak."""

import random
from collections.abc import Callable, Iterator

import msgspec

from benchmarks.hordak_peer import Hordak
from benchmarks.load import Load, in_sql, new_key, over_http
from benchmarks.measure import Result, Run, wait_until
from benchmarks.pgledger import REVENUE_ACCOUNTS, Pgledger
from benchmarks.seed import DATABASE_URL, player
from core import clock
from core.events import outbox
from core.models import Client
from wallets.spends import DELIVERY_TIME, SPEND, Order, Prepared

SQL_CONNECTIONS = 8
BATCH_CONNECTIONS = 4
SPREAD = f"pgledger, {REVENUE_ACCOUNTS} revenue accounts"
ONE_REVENUE = "pgledger, one revenue account"
BATCHES = "pgledger, batches of 100"


def order(run: Run, name: str = "") -> Order:
    return Order(name or player(random.randrange(run.wallets)), "sword", 1, new_key())


def single_spends(run: Run, connections: int, pause_seconds: float = 0) -> Load:
    def make() -> tuple[str, object]:
        return f"wallets/{player(random.randrange(run.wallets))}/spends", {"item": "sword", "expected_price": 1}

    return Load(make, connections, b'"balance"', pause_seconds)


def spend_in_sql(orders: list[list[Order]], connections: int) -> float:
    client_id, now = Client.objects.earliest("pk").pk, clock.now()
    calls: list[list[object]] = [
        [msgspec.json.encode([Prepared.of(client_id, one) for one in batch]).decode(), now, now + DELIVERY_TIME, True]
        for batch in orders
    ]
    return in_sql(DATABASE_URL, SPEND, calls, connections)


def _then_relayed(contend: Callable[[], float]) -> Callable[[], float]:
    """So that numbering our events does not eat into the next contender's round."""

    def contend_and_wait() -> float:
        rate = contend()
        wait_until(lambda: not outbox.unnumbered().exists())
        return rate

    return contend_and_wait


def measure(run: Run) -> Iterator[Result]:
    count = int(run.seconds * 2000)
    singles = single_spends(run, connections=128)
    batches = Load(
        lambda: ("spends/batch", {"spends": [order(run) for _ in range(100)]}), BATCH_CONNECTIONS, b'"balance"'
    )
    ours: dict[str, Callable[[], float]] = {
        "SQL": lambda: spend_in_sql([[order(run)] for _ in range(count)], SQL_CONNECTIONS),
        "HTTP": lambda: over_http(run.seconds, singles),
        "batches": lambda: 100 * over_http(run.seconds, batches),
        "hot": lambda: spend_in_sql([[order(run, player(0))] for _ in range(count // 4)], SQL_CONNECTIONS),
    }
    contenders = {name: _then_relayed(contend) for name, contend in ours.items()}
    if run.pgledger_url:
        peer = Pgledger(run.pgledger_url, run.wallets)
        contenders[SPREAD] = lambda: peer.singles(count, SQL_CONNECTIONS, REVENUE_ACCOUNTS)
        contenders[ONE_REVENUE] = lambda: peer.singles(count // 4, SQL_CONNECTIONS, 1)
        contenders[BATCHES] = lambda: peer.batches(count // 30, BATCH_CONNECTIONS)
    if run.hordak_url:
        hordak = Hordak(run.hordak_url, run.wallets)
        contenders["django-hordak"] = lambda: hordak.singles(run.seconds)
    rates = run.medians(contenders)

    for work, name, peer_name, target in [
        ("Spend in SQL, one at a time", "SQL", SPREAD, "2"),
        ("Spend over HTTP", "HTTP", ONE_REVENUE, "2"),
        ("Spend over HTTP", "HTTP", "django-hordak", "2"),
        ("Spend over HTTP", "HTTP", SPREAD, "push: 2"),
        ("Spends over HTTP, batches of 100", "batches", BATCHES, "2"),
        ("Spends in SQL on one hot wallet", "hot", ONE_REVENUE, ""),
    ]:
        yield Result(work, rates[name], "/s", peer_name, rates.get(peer_name, 0), target)
    yield Result("Spend over HTTP, p99 at that load", singles.p99_ms, "ms", target="under 500 ms")
