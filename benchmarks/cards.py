"""Authorizations and purchases against a provider that takes one to three seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from benchmarks.load import Load, over_http
from benchmarks.measure import Result, Run, seconds_for
from benchmarks.seed import NAME
from benchmarks.spends import single_spends
from payments.models import ProviderEvent
from sandbox.client import tell_simulator

IN_FLIGHT = 500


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


def measure(run: Run) -> Iterator[Result]:
    with slow_provider():
        for work, make, status in (
            ("Authorizations", _authorization, "authorized"),
            ("Purchases", _purchase, "credited"),
        ):
            cards = Load(make, run.sized(IN_FLIGHT), f'"status":"{status}"'.encode())
            spends = single_spends(run, connections=4, pause_seconds=0.1)
            rate = over_http(run.seconds * run.rounds, cards, spends)
            yield Result(f"{work} over HTTP, {cards.connections} at once", rate, "/s", target="250 /s")
            yield Result("A spend's p99 meanwhile", spends.p99_ms, "ms", target="under 500 ms")
    yield take_webhooks()
