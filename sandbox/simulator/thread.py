"""The simulator inside the calling process, for tests."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from aiohttp import web

from sandbox.simulator.server import BACKLOG, SHUTDOWN_SECONDS, make_app


@contextmanager
def running(data_dir: Path, secret: str, webhook_url: str, hold_webhooks: bool = True) -> Iterator[str]:
    """Serves on a free loopback port, and yields its URL."""
    app = make_app(data_dir, secret, webhook_url, hold_webhooks=hold_webhooks)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)

    async def start() -> None:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=BACKLOG).start()

    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, name="simulator", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
