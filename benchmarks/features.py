"""The other calls one at a time, and events on their way out."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import Any
from uuid import uuid4

from aiohttp import web

from benchmarks.cards import card
from benchmarks.load import over_http
from benchmarks.measure import Result, Run, median_ms, seconds_for, wait_until
from benchmarks.seed import NAME, player
from benchmarks.spends import single_spends
from core import clock
from core.events import outbox
from core.models import Delivery, Endpoint
from sandbox.client import SandboxClient
from sandbox.processes import LOOPBACK, free_port


def _plan_calls(api: SandboxClient, parts: int) -> dict[str, Callable[[], Any]]:
    bookings: list[str] = []
    totals = count(1_000_000, 10_000)
    terms = {"merchant": NAME, "total": next(totals), "currency": "EUR", "time_zone": "UTC"}
    terms |= {"check_in": str(clock.now().date() + timedelta(days=1000))}
    terms |= {"parts": [{"percent": 100 // parts, "days_before_check_in": 1000 - 9 * n} for n in range(parts)]}

    def create() -> None:
        bookings.append(api.post("plans", booking=uuid4().hex, card=card(), **terms)["booking"])

    return {
        f"Create a plan of {parts} parts": create,
        f"Change a plan of {parts} parts": lambda: api.post(f"plans/{bookings[0]}/changes", total=next(totals)),
        f"Read a plan of {parts} parts": lambda: api.get(f"plans/{bookings[0]}"),
    }


def _calls(api: SandboxClient) -> dict[str, Callable[[], Any]]:
    def pay(capture: str) -> str:
        return api.post("payments", merchant=NAME, amount=100_000, currency="EUR", card=card(), capture=capture)["id"]

    held, paid = pay("manual"), pay("automatic")
    return {
        "Spend": lambda: api.post(f"wallets/{player(1)}/spends", item="sword", expected_price=1),
        "Authorize": lambda: pay("manual"),
        "Capture": lambda: api.post(f"payments/{held}/captures", amount=100),
        "Refund": lambda: api.post(f"payments/{paid}/refunds", amount=100),
        "Buy a pack": lambda: api.post(f"wallets/{uuid4().hex}/purchases", pack=NAME, currency="EUR", card=card()),
        **_plan_calls(api, 2),
        **_plan_calls(api, 100),
        "Read one hot merchant's balances": lambda: api.get(f"merchants/{NAME}"),
        "Read 100 events": lambda: api.get("events"),
        "Read 1,000 events": lambda: api.get("events", limit="1000"),
    }


@contextmanager
def _receiving_webhooks() -> Iterator[Endpoint]:
    async def take(request: web.BaseRequest) -> web.Response:
        await request.read()
        return web.Response()

    async def listen() -> asyncio.Server:
        return await loop.create_server(web.Server(take, access_log=None), LOOPBACK, port)

    loop, port = asyncio.new_event_loop(), free_port()
    loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    endpoint = Endpoint.objects.create(url=f"http://{LOOPBACK}:{port}", type_prefixes=["spend.created"])
    try:
        yield endpoint
    finally:
        Delivery.objects.filter(endpoint=endpoint).delete()
        endpoint.delete()


def measure(run: Run) -> Iterator[Result]:
    for work, call in _calls(SandboxClient()).items():
        yield Result(work, median_ms(call), "ms")

    spends = single_spends(run, connections=128)
    with _receiving_webhooks() as endpoint:
        Endpoint.objects.filter(pk=endpoint.pk).update(active=False)
        spend_rate = over_http(run.seconds * 2, spends)
        wait_until(lambda: not outbox.unnumbered().exists())
        waiting = Delivery.objects.filter(endpoint=endpoint, run_at__isnull=False)
        events = waiting.count()
        Endpoint.objects.filter(pk=endpoint.pk).update(active=True)
        wait_until(lambda: Endpoint.objects.filter(busy_until__isnull=False).exists())
        rate = events / seconds_for(lambda: wait_until(lambda: not waiting.exists()))
    yield Result("Webhooks to one endpoint", rate, "/s", "spends over HTTP", spend_rate, "1")
    page_ms = median_ms(lambda: SandboxClient().get("events", limit="1000"))
    yield Result("Events from the feed", 1e6 / page_ms, "/s", "spends over HTTP", spend_rate, "1")
