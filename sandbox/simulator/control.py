"""The `/_sim` endpoints: what the cardholder, the bank and the weather do, and what really happened."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from core.money import EXPONENTS
from sandbox.simulator import cards, reports
from sandbox.simulator.adyen import accounting
from sandbox.simulator.endpoints import Endpoints, error, read, reply
from sandbox.simulator.faults import Faults
from sandbox.simulator.records import Account, BankSchedule, Payment

AUTHENTICATION_FORM = """<!doctype html>
<title>Simulated bank</title>
<form method="post">
  <p>Confirm this payment?</p>
  <button name="result" value="passed">Confirm</button>
  <button name="result" value="failed">Fail the check</button>
</form>"""


class AtProvider(Struct):
    provider: Literal["stripe", "adyen"]


class NewAccount(AtProvider):
    plain: bool = False
    currencies: list[str] = []
    balance: int | None = None
    api_version: str = ""
    webhook_events: list[str] | None = None
    report_delay_hours: Annotated[int, Meta(ge=0, le=10_000)] = 12
    reports_from: Annotated[datetime, Meta(tz=True)] | None = None
    failing_reports: list[str] = []
    unreadable_reports: list[str] = []


class Authentication(Struct):
    result: Literal["passed", "failed"] = "passed"


class Control(Endpoints):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/_sim/movements", self.movements),
            web.get("/_sim/reports/{provider}", self.report),
            web.get("/_sim/reports/adyen/accounting", self.accounting_report),
            web.post("/_sim/accounts", self.set_account),
            web.post("/_sim/bank-payouts", self.start_bank_payouts),
            web.get("/_sim/authenticate/{id}", self.authentication_form),
            web.post("/_sim/authenticate/{id}", self.authenticate),
            web.get("/_sim/return", self.after_authentication),
            web.post("/_sim/faults", self.set_faults),
            web.post("/_sim/tick", self.tick),
            web.post("/_sim/reset", self.reset),
        ]

    async def movements(self, request: web.Request) -> web.Response:
        if unknown := request.query.keys() - {"token"}:
            raise error(web.HTTPBadRequest, f"Unknown filter {min(unknown)}. The only one is token.")
        self._simulation.run_timers()
        token = request.query.get("token")
        found = self._books.movements_by_token.get(token, []) if token else self._books.movements.values()
        return reply({"results": [msgspec.structs.asdict(movement) for movement in found]})

    async def report(self, request: web.Request) -> web.Response:
        if not (wire := self._simulation.wires.get(request.match_info["provider"])):
            raise error(web.HTTPNotFound, "The providers are stripe and adyen.")
        self._simulation.run_timers()
        columns = [*reports.COLUMNS[wire.name], *request.query.getall("column", [])]
        return web.Response(text=reports.write(wire, reports.rows(wire), columns), content_type="text/csv")

    async def accounting_report(self, request: web.Request) -> web.Response:
        self._simulation.run_timers()
        text = accounting.write(self._simulation.wires["adyen"], list(self._books.movements.values()))
        return web.Response(text=text, content_type="text/csv")

    async def set_account(self, request: web.Request) -> web.Response:
        asked = msgspec.structs.asdict(await read(request, NewAccount))
        if not set(asked["currencies"]) <= EXPONENTS.keys():
            raise error(web.HTTPBadRequest, "A currency is not an ISO 4217 code in capitals.")
        with self._simulation.transaction():
            self._simulation.journal.save(Account(id=asked.pop("provider"), **asked))
        return reply(asked)

    async def start_bank_payouts(self, request: web.Request) -> web.Response:
        provider, journal = (await read(request, AtProvider)).provider, self._simulation.journal
        with self._simulation.transaction():
            schedule = journal.table(BankSchedule).get(provider) or BankSchedule(id=provider, since=self._books.now)
            journal.save(schedule)
        return reply({"since": schedule.since})

    async def authentication_form(self, request: web.Request) -> web.Response:
        self._waiting_payment(request)
        return web.Response(text=AUTHENTICATION_FORM, content_type="text/html")

    async def authenticate(self, request: web.Request) -> web.Response:
        result = (await read(request, Authentication)).result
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
        faults = await read(request, Faults)
        self._simulation.weather.set(faults)
        return reply(faults)

    async def tick(self, request: web.Request) -> web.Response:
        await self._simulation.catch_up()
        return reply({"next_due_at": self._simulation.next_due_at()})

    async def reset(self, request: web.Request) -> web.Response:
        if not self._simulation.hold_webhooks:
            raise error(web.HTTPForbidden, "Only a simulator started with --hold-webhooks can be reset.")
        await self._simulation.reset()
        return reply({})

    def _waiting_payment(self, request: web.Request) -> Payment:
        payment = self._payment(request.match_info["id"])
        if payment.status != "needs_action":
            raise error(web.HTTPConflict, f"The payment is {payment.status}, and waits for no cardholder.")
        return payment
