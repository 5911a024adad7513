"""Authorizations and purchases against a provider that takes one to three seconds."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

from benchmarks.load import Load, over_http
from benchmarks.measure import Result, Run, seconds_for
from benchmarks.seed import NAME
from benchmarks.spends import single_spends
from payments.models import ProviderEvent
from sandbox.client import tell_simulator

# At two seconds a call, 500 connections could never pass 250 a second, however little Quittance took.
CONNECTIONS = 650
WARM_UP_SECONDS = 6


@contextmanager
def slow_provider() -> Iterator[None]:
    tell_simulator("faults", latency_ms=[1000, 3000], hold_webhooks=True)
    try:
        yield
    finally:
        tell_simulator("faults")


def take_webhooks() -> Result:
    before = ProviderEvent.objects.count()
    seconds = seconds_for(lambda: tell_simulator("tick"))
    return Result("Providers' webhooks, four at a time", (ProviderEvent.objects.count() - before) / seconds, "/s")


def card() -> dict[str, str]:
    return {"token": f"tok_ok-{uuid4().hex}"}


def _authorization() -> tuple[str, object]:
    return "payments", {"merchant": NAME, "amount": 1000, "currency": "EUR", "card": card(), "capture": "manual"}


def _purchase() -> tuple[str, object]:
    return f"wallets/{uuid4().hex}/purchases", {"pack": NAME, "currency": "EUR", "card": card()}


def _apply_steadily(seconds: float, *loads: Load) -> None:
    """Counts only the replies after the start, when all ask at once, and before the end, when ever fewer wait."""
    with ThreadPoolExecutor(1) as background:
        applied = background.submit(over_http, WARM_UP_SECONDS + seconds, *loads)
        time.sleep(WARM_UP_SECONDS)
        firsts = [len(load.latencies) for load in loads]
        elapsed = seconds_for(lambda: time.sleep(seconds))
        steady = [load.latencies[first:] for load, first in zip(loads, firsts, strict=True)]
        applied.result()
    for load, latencies in zip(loads, steady, strict=True):
        load.latencies, load.per_second = latencies, len(latencies) / elapsed


def measure(run: Run) -> Iterator[Result]:
    with slow_provider():
        for work, make, status in (
            ("Authorizations", _authorization, "authorized"),
            ("Purchases", _purchase, "credited"),
        ):
            cards = Load(make, run.sized(CONNECTIONS), f'"status":"{status}"'.encode())
            spends = single_spends(run, connections=4, pause_seconds=0.1)
            _apply_steadily(run.seconds * run.rounds, cards, spends)
            yield Result(f"{work} over HTTP, {cards.connections} at once", cards.per_second, "/s", target="250 /s")
            yield Result("A spend's p99 meanwhile", spends.p99_ms, "ms", target="under 500 ms")
    yield take_webhooks()
