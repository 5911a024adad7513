"""What the `/_sim` endpoints have in common."""

from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from msgspec import Struct

from sandbox.simulator.records import Payment
from sandbox.simulator.simulation import Simulation

S = TypeVar("S", bound=Struct)


class Endpoints:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._books = simulation.books

    def _payment(self, reference: str) -> Payment:
        if not (payment := self._books.payments.get(reference)):
            raise error(web.HTTPNotFound, "No payment has this provider_reference.")
        return payment

    async def _after_webhooks(self, body: Any, status: int = 200) -> web.Response:
        if not self._simulation.waits_for_a_tick:
            await self._simulation.outbox.deliver_due()
        return reply(body, status)


async def read(request: web.Request, shape: type[S]) -> S:
    body = await request.read()
    try:
        is_form = body.startswith(b"result=")
        fields = dict(parse_qsl(body.decode())) if is_form else msgspec.json.decode(body or b"{}", type=dict)
        if unknown := fields.keys() - set(shape.__struct_fields__):
            valid = ", ".join(shape.__struct_fields__)
            raise error(web.HTTPBadRequest, f"Unknown field {min(unknown)}. The fields are {valid}.")
        return msgspec.convert(fields, shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as invalid:
        raise error(web.HTTPBadRequest, str(invalid)) from invalid


def reply(body: Any, status: int = 200) -> web.Response:
    return web.json_response(body=msgspec.json.encode(body), status=status)


def error(kind: type[web.HTTPClientError], message: str) -> web.HTTPClientError:
    return kind(text=msgspec.json.encode({"error": message}).decode(), content_type="application/json")
