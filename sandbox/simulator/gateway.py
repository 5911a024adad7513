"""The way of every API call: faults, the API key, the idempotency key, and only then the work."""

import asyncio
import hashlib

import msgspec
from aiohttp import web

from sandbox.simulator.files import parse_multipart
from sandbox.simulator.records import DroppedKey, StoredReply, Webhook
from sandbox.simulator.simulation import Simulation
from sandbox.simulator.tokens import Behaviour, behaviour_of
from sandbox.simulator.wire import Endpoint, Rejected, Reply, Request, Wire


class Gateway:
    def __init__(self, simulation: Simulation, wire: Wire) -> None:
        self._simulation = simulation
        self._journal = simulation.journal
        self._wire = wire
        self._keys_in_use: set[str] = set()

    async def serve(self, endpoint: Endpoint, http: web.Request) -> web.Response:
        weather, wire = self._simulation.weather, self._wire
        faults = weather.at(wire.name)
        body = await http.read()
        if latency_seconds := weather.latency_seconds(wire.name):
            await asyncio.sleep(latency_seconds)
        error = weather.dice.choice(("before", "after", "garbled")) if weather.strikes(faults.error_rate) else None
        if faults.outage or error == "before":
            return _respond(wire.problem("unavailable"))
        if weather.strikes(faults.lost_request_rate):
            return _hang_up(http)
        if weather.strikes(faults.rate_limited_rate):
            return _respond(wire.problem("rate_limited"), {"Retry-After": "1"})
        if not wire.admits(http.headers):
            return _respond(wire.problem("unauthorized"))
        if forbidden := wire.forbids(http.path, http.headers):
            return _respond(forbidden)
        try:
            response = await self._answer(endpoint, http, body)
        except Rejected as rejected:
            response = _respond(rejected.reply)
        except (msgspec.DecodeError, UnicodeDecodeError) as invalid:
            response = _respond(wire.problem("invalid", str(invalid)))
        if response is None or weather.strikes(faults.lost_reply_rate):
            return _hang_up(http)
        if error == "garbled":
            return web.Response(text="<html>A proxy answered instead.</html>", content_type="text/html")
        return _respond(wire.problem("internal")) if error else response

    async def _answer(self, endpoint: Endpoint, http: web.Request, body: bytes) -> web.Response | None:
        """None drops the connection."""
        wire = self._wire
        if http.content_type == "multipart/form-data":
            params = parse_multipart(http.headers["Content-Type"], body)
        else:
            params = wire.parse(body.decode(), http.rel_url.raw_query_string)
        request = Request(
            id=http.match_info.get("id", ""),
            parent_id=http.match_info.get("parent_id", ""),
            params=params,
            key=http.headers.get("Idempotency-Key", ""),
            origin=f"http://{http.host}",
        )
        if http.method == "GET":
            with self._simulation.transaction():
                return _respond(endpoint(request))
        if len(request.key) > wire.max_key_length:
            return _respond(wire.problem("invalid", "The idempotency key is too long."))
        key = f"{wire.name}:{request.key}" if request.key else ""
        if key in self._keys_in_use:
            return _respond(wire.problem("key_in_use"))
        digest = hashlib.blake2b(http.path.encode() + body, digest_size=8).hexdigest()
        stored = self._journal.table(StoredReply).get(key)
        if stored and stored.expires_at > self._simulation.clock.now():
            if stored.request_digest != digest and (refusal := wire.key_reused()):
                return _respond(refusal)
            return web.json_response(text=stored.body, status=stored.status, headers={"Idempotent-Replayed": "true"})
        if key:
            self._keys_in_use.add(key)
        try:
            return await self._execute(endpoint, request, key, digest)
        finally:
            self._keys_in_use.discard(key)

    async def _execute(self, endpoint: Endpoint, request: Request, key: str, digest: str) -> web.Response | None:
        behaviour = behaviour_of(self._wire.token_of(request))
        if behaviour.delay_seconds:
            await asyncio.sleep(behaviour.delay_seconds)
        early: list[Webhook] = []
        with self._simulation.transaction() as webhooks:
            drops = self._drops(behaviour, key)
            if drops and behaviour.loses == "request":
                return None
            reply = endpoint(request)
            if behaviour.stores_error:
                reply = self._wire.problem("internal")
            text = msgspec.json.encode(reply.body).decode()
            if key:
                expires_at = self._simulation.books.now + self._wire.key_lifetime
                self._journal.save(
                    StoredReply(id=key, request_digest=digest, status=reply.status, body=text, expires_at=expires_at)
                )
            if behaviour.webhook_first:
                early = webhooks.copy()
                webhooks.clear()
        for webhook in early:
            await self._simulation.outbox.deliver(webhook, twice=True)
        return None if drops else web.json_response(text=text, status=reply.status)

    def _drops(self, behaviour: Behaviour, key: str) -> bool:
        if not behaviour.loses or key in self._journal.table(DroppedKey):
            return False
        if key:
            self._journal.save(DroppedKey(id=key))
        return True


def _respond(reply: Reply, headers: dict[str, str] | None = None) -> web.Response:
    if isinstance(reply.body, str):
        return web.Response(text=reply.body, content_type="text/csv")
    return web.json_response(body=msgspec.json.encode(reply.body), status=reply.status, headers=headers)


def _hang_up(http: web.Request) -> web.Response:
    if http.transport:
        http.transport.abort()
    return web.Response()
