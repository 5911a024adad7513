"""Bounded load on the sandbox. It shares the machine's cores, so it speaks only as much HTTP as it must."""

import asyncio
import random
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlsplit

import msgspec
import psycopg
from django.conf import settings

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def new_key() -> str:
    """As long as a UUID, and quicker to make."""
    return random.randbytes(18).hex()


@dataclass
class Load:
    """`make` returns a path and a body. Every reply must hold `expected`, and no refusal."""

    make: Callable[[], tuple[str, object]]
    connections: int
    expected: bytes
    pause_seconds: float = 0
    latencies: list[float] = field(default_factory=list)
    per_second: float = 0

    @property
    def p99_ms(self) -> float:
        return 1000 * statistics.quantiles(self.latencies, n=100, method="inclusive")[-1]

    async def apply(self, seconds: float) -> None:
        started, before = time.perf_counter(), len(self.latencies)
        await asyncio.gather(*(self._keep_asking(started + seconds) for _ in range(self.connections)))
        self.per_second = (len(self.latencies) - before) / (time.perf_counter() - started)

    async def _keep_asking(self, until: float) -> None:
        site = urlsplit(settings.SANDBOX_URL)
        common = f"Host: {site.netloc}\r\nAuthorization: Bearer {settings.SANDBOX_API_KEY}\r\n"
        reader, writer = await asyncio.open_connection(site.hostname, site.port)
        while (started := time.perf_counter()) < until:
            path, body = self.make()
            data = msgspec.json.encode(body)
            head = f"POST /v1/{path} HTTP/1.1\r\n{common}Idempotency-Key: {new_key()}\r\nContent-Length: {len(data)}"
            writer.write(f"{head}\r\n\r\n".encode() + data)
            length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
            reply = await reader.readexactly(int(length[1])) if length else b""
            if self.expected not in reply or b'"code"' in reply:
                raise RuntimeError(f"{path} answered {reply[:300]!r}")
            self.latencies.append(time.perf_counter() - started)
            if self.pause_seconds:
                await asyncio.sleep(self.pause_seconds)
        writer.close()


def over_http(seconds: float, *loads: Load) -> float:
    """Returns the first load's requests a second."""

    async def apply_all() -> None:
        await asyncio.gather(*(load.apply(seconds) for load in loads))

    asyncio.run(apply_all())
    return loads[0].per_second


@cache
def _connection(url: str, number: int) -> psycopg.Connection:
    """Kept from round to round, as a pool's is. A new one must first map the server's shared memory."""
    return psycopg.connect(url, autocommit=True)


def in_sql(url: str, sql: str, calls: list[list[object]], connections: int) -> float:
    """Makes calls whose arguments are ready, each in a transaction of its own. Returns how many a second."""

    def make_calls(connection: psycopg.Connection, share: list[list[object]]) -> None:
        cursor = connection.cursor()
        for arguments in share:
            cursor.execute(sql, arguments, prepare=True).fetchall()  # type: ignore[arg-type]

    with ThreadPoolExecutor(connections) as pool:
        opened = [_connection(url, number) for number in range(connections)]
        warm_up, timed = calls[: len(calls) // 10], calls[len(calls) // 10 :]
        for part in (warm_up, timed):
            started = time.perf_counter()
            list(pool.map(make_calls, opened, [part[start::connections] for start in range(connections)]))
        return len(timed) / (time.perf_counter() - started)
