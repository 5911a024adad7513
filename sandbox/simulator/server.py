import asyncio
import logging
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from sandbox.simulator.control import Control
from sandbox.simulator.dashboard import Dashboard
from sandbox.simulator.gateway import Gateway
from sandbox.simulator.simulation import Simulation

BACKLOG = 2048
LARGEST_BODY_BYTES = 32 * 2**20  # Evidence comes as files.
SHUTDOWN_SECONDS = 0.5
POLL_SECONDS = 0.05


def make_app(data_dir: Path, secret: str, webhook_url: str, *, hold_webhooks: bool) -> web.Application:
    simulation = Simulation(data_dir, secret, webhook_url, hold_webhooks=hold_webhooks)
    app = web.Application(client_max_size=LARGEST_BODY_BYTES)
    app.add_routes([*Control(simulation).routes(), *Dashboard(simulation).routes()])
    for wire in simulation.wires.values():
        gateway = Gateway(simulation, wire)
        for method, path, endpoint in wire.endpoints():
            app.router.add_route(method, f"/{wire.name}{path}", partial(gateway.serve, endpoint))

    async def keep_up() -> None:
        while not hold_webhooks:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if not simulation.waits_for_a_tick:
                    await simulation.catch_up()
            except Exception:  # One failure, a full disk for instance, must not end all deliveries in silence.
                logging.getLogger(__name__).exception("The simulator could not do what was due.")

    async def lifetime(_: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession() as simulation.outbox.session:
            background = asyncio.create_task(keep_up())
            yield
            background.cancel()
            await asyncio.wait([background])
        simulation.journal.close()

    app.cleanup_ctx.append(lifetime)
    return app
