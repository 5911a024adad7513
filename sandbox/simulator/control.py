"""The `/_sim` endpoints: what the cardholder, the bank and the weather do, and what really happened."""

from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from core.money import MAX_AMOUNT
from sandbox.simulator import cards, disputes, reports, units
from sandbox.simulator.faults import Faults
from sandbox.simulator.records import BankSchedule, Payment
from sandbox.simulator.simulation import Simulation

S = TypeVar("S", bound=Struct)

AUTHENTICATION_FORM = """<!doctype html>
<title>Simulated bank</title>
<form method="post">
  <p>Confirm this payment?</p>
  <button name="result" value="passed">Confirm</button>
  <button name="result" value="failed">Fail the check</button>
</form>"""


class MoneyBack(Struct):
    provider_reference: str
    amount: Annotated[int, Meta(gt=0, le=MAX_AMOUNT)]


class NewDispute(MoneyBack):
    inquiry: bool = False


class Verdict(Struct):
    result: Literal["won", "lost"]


class AtProvider(Struct):
    provider: Literal["stripe", "adyen"]


class Authentication(Struct):
    result: Literal["passed", "failed"] = "passed"


class Control:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._books = simulation.books

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/_sim/movements", self.movements),
            web.get("/_sim/reports/{provider}", self.report),
            web.post("/_sim/bank-payouts", self.start_bank_payouts),
            web.post("/_sim/disputes", self.raise_dispute),
            web.post("/_sim/disputes/{id}", self.decide_dispute),
            web.post("/_sim/refunds", self.refund),
            web.get("/_sim/authenticate/{id}", self.authentication_form),
            web.post("/_sim/authenticate/{id}", self.authenticate),
            web.get("/_sim/return", self.after_authentication),
            web.post("/_sim/faults", self.set_faults),
            web.post("/_sim/tick", self.tick),
            web.post("/_sim/reset", self.reset),
        ]

    async def movements(self, request: web.Request) -> web.Response:
        if unknown := request.query.keys() - {"token"}:
            raise _error(web.HTTPBadRequest, f"Unknown filter {min(unknown)}. The only one is token.")
        self._simulation.run_timers()
        token = request.query.get("token")
        found = self._books.movements_by_token.get(token, []) if token else self._books.movements.values()
        return _json({"results": [msgspec.structs.asdict(movement) for movement in found]})

    async def report(self, request: web.Request) -> web.Response:
        if not (wire := self._simulation.wires.get(request.match_info["provider"])):
            raise _error(web.HTTPNotFound, "The providers are stripe and adyen.")
        self._simulation.run_timers()
        columns = [*reports.COLUMNS[wire.name], *request.query.getall("column", [])]
        return web.Response(text=reports.write(wire, reports.rows(wire), columns), content_type="text/csv")

    async def start_bank_payouts(self, request: web.Request) -> web.Response:
        provider, journal = (await _read(request, AtProvider)).provider, self._simulation.journal
        with self._simulation.transaction():
            schedule = journal.table(BankSchedule).get(provider) or BankSchedule(id=provider, since=self._books.now)
            journal.save(schedule)
        return _json({"since": schedule.since})

    async def raise_dispute(self, request: web.Request) -> web.Response:
        asked = await _read(request, NewDispute)
        with self._simulation.transaction():
            payment = self._captured_payment(asked)
            dispute = disputes.raise_dispute(self._books, payment, asked.amount, inquiry=asked.inquiry)
        return await self._after_webhooks({"id": dispute.id, "status": dispute.history[-1]}, status=201)

    async def decide_dispute(self, request: web.Request) -> web.Response:
        result = (await _read(request, Verdict)).result
        if not (dispute := self._books.disputes.get(request.match_info["id"])):
            raise _error(web.HTTPNotFound, "No dispute has this ID.")
        if dispute.history[-1] in ("lost", result):
            raise _error(web.HTTPConflict, f"The dispute is already {dispute.history[-1]}.")
        with self._simulation.transaction():
            disputes.decide(self._books, dispute, result)
        return await self._after_webhooks({"id": dispute.id, "status": result})

    async def refund(self, request: web.Request) -> web.Response:
        asked = await _read(request, MoneyBack)
        with self._simulation.transaction():
            payment = self._captured_payment(asked)
            refund = cards.new_change(self._books, payment, "refund", key="", amount=asked.amount)
            if refusal := cards.refusal_of(payment, refund):
                raise _error(web.HTTPConflict, f"The provider refuses this refund: {refusal}.")
            cards.apply(self._books, payment, refund)
        return await self._after_webhooks({"id": refund.id}, status=201)

    async def authentication_form(self, request: web.Request) -> web.Response:
        self._waiting_payment(request)
        return web.Response(text=AUTHENTICATION_FORM, content_type="text/html")

    async def authenticate(self, request: web.Request) -> web.Response:
        result = (await _read(request, Authentication)).result
        with self._simulation.transaction():
            payment = self._waiting_payment(request)
            cards.authenticate(self._books, payment, passed=result == "passed")
        response = await self._after_webhooks({"provider_reference": payment.id, "result": result})
        if "text/html" in request.headers.get("Accept", ""):
            raise web.HTTPSeeOther("/_sim/return")
        return response

    async def after_authentication(self, request: web.Request) -> web.Response:
        return web.Response(text="The bank has your answer. You can close this page.")

    async def set_faults(self, request: web.Request) -> web.Response:
        faults = await _read(request, Faults)
        self._simulation.weather.set(faults)
        return _json(faults)

    async def tick(self, request: web.Request) -> web.Response:
        await self._simulation.catch_up()
        return _json({"next_due_at": self._simulation.next_due_at()})

    async def reset(self, request: web.Request) -> web.Response:
        if not self._simulation.hold_webhooks:
            raise _error(web.HTTPForbidden, "Only a simulator started with --hold-webhooks can be reset.")
        await self._simulation.reset()
        return _json({})

    def _payment(self, reference: str) -> Payment:
        if not (payment := self._books.payments.get(reference)):
            raise _error(web.HTTPNotFound, "No payment has this provider_reference.")
        return payment

    def _captured_payment(self, asked: MoneyBack) -> Payment:
        payment = self._payment(asked.provider_reference)
        if not payment.captured:
            raise _error(web.HTTPConflict, "Nothing of this payment is captured at the provider.")
        if units.round_down(payment.provider, asked.amount, payment.currency) != asked.amount:
            raise _error(web.HTTPBadRequest, f"This provider takes only whole {payment.currency} as amount.")
        return payment

    def _waiting_payment(self, request: web.Request) -> Payment:
        payment = self._payment(request.match_info["id"])
        if payment.status != "needs_action":
            raise _error(web.HTTPConflict, f"The payment is {payment.status}, and waits for no cardholder.")
        return payment

    async def _after_webhooks(self, body: Any, status: int = 200) -> web.Response:
        if not self._simulation.waits_for_a_tick:
            await self._simulation.outbox.deliver_due()
        return _json(body, status)


async def _read(request: web.Request, shape: type[S]) -> S:
    body = await request.read()
    try:
        is_form = body.startswith(b"result=")
        fields = dict(parse_qsl(body.decode())) if is_form else msgspec.json.decode(body or b"{}", type=dict)
        if unknown := fields.keys() - set(shape.__struct_fields__):
            valid = ", ".join(shape.__struct_fields__)
            raise _error(web.HTTPBadRequest, f"Unknown field {min(unknown)}. The fields are {valid}.")
        return msgspec.convert(fields, shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as invalid:
        raise _error(web.HTTPBadRequest, str(invalid)) from invalid


def _json(body: Any, status: int = 200) -> web.Response:
    return web.json_response(body=msgspec.json.encode(body), status=status)


def _error(kind: type[web.HTTPClientError], message: str) -> web.HTTPClientError:
    return kind(text=msgspec.json.encode({"error": message}).decode(), content_type="application/json")
