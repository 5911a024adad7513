import hmac
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from itertools import dropwhile, islice, takewhile
from typing import TypeVar

import msgspec

from sandbox.simulator import cards, payouts, reports, tokens, units
from sandbox.simulator.books import new_id
from sandbox.simulator.records import Change, ChangeKind, Money, Payment, Payout, Subject
from sandbox.simulator.stripe import account, objects, params, reporting, saved_cards
from sandbox.simulator.stripe.disputes import DisputeCalls
from sandbox.simulator.wire import Endpoint, Json, Problem, Rejected, Reply, Request, Wire

P = TypeVar("P", bound=params.Params)
M = TypeVar("M", bound=Money)

PROBLEMS: dict[Problem, tuple[int, str, str | None]] = {
    "invalid": (400, "invalid_request_error", None),
    "unauthorized": (401, "invalid_request_error", None),
    "key_in_use": (409, "invalid_request_error", "idempotency_key_in_use"),
    "rate_limited": (429, "invalid_request_error", "rate_limit"),
    "internal": (500, "api_error", None),
    "unavailable": (503, "api_error", None),
}
REFUSALS = {
    "disputed": "charge_disputed",
    "exceeds_captured": "amount_too_large",
    "exceeds_hold": "amount_too_large",
    "not_held": "payment_intent_unexpected_state",
    "not_incrementable": "payment_intent_invalid_parameter",
}
MINIMUMS = {
    **dict.fromkeys(("USD", "EUR", "CAD", "AUD", "CHF", "NZD", "SGD", "BRL", "INR", "JPY", "KRW"), 50),
    **{"GBP": 30, "SEK": 300, "NOK": 300, "DKK": 250, "PLN": 200, "MXN": 1000, "HUF": 17_500},
}
SEARCH_LAG = timedelta(minutes=1)


class StripeWire(Wire):
    name = "stripe"
    key_lifetime = timedelta(hours=24)
    max_key_length = 255

    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        return [
            ("POST", "/v1/payment_intents", self.create_intent),
            ("GET", "/v1/payment_intents", self.list_intents),
            ("GET", "/v1/payment_intents/search", self.search_intents),
            ("GET", "/v1/payment_intents/{id}", self.retrieve_intent),
            ("POST", "/v1/payment_intents/{id}/increment_authorization", self.increment),
            ("POST", "/v1/payment_intents/{id}/capture", self.capture),
            ("POST", "/v1/payment_intents/{id}/cancel", self.cancel),
            *DisputeCalls(self.books).endpoints(),
            ("POST", "/v1/refunds", self.create_refund),
            ("GET", "/v1/refunds", self.list_refunds),
            ("GET", "/v1/refunds/{id}", self.retrieve_refund),
            ("POST", "/v1/transfers", self.create_transfer),
            ("GET", "/v1/transfers", self.list_transfers),
            ("GET", "/v1/transfers/{id}", self.retrieve_transfer),
            ("GET", "/v1/account", partial(account.retrieve_own, self)),
            ("GET", "/v1/accounts/{id}", partial(account.retrieve_connected, self)),
            ("GET", "/v1/customers", saved_cards.list_nothing),
            ("GET", "/v1/payment_methods", saved_cards.list_nothing),
            ("GET", "/v1/payment_methods/{id}", partial(saved_cards.retrieve, self)),
            ("GET", "/v1/customers/{parent_id}/payment_methods/{id}", partial(saved_cards.retrieve, self)),
            ("GET", "/v1/balance", partial(account.retrieve_balance, self)),
            ("GET", "/v1/webhook_endpoints", partial(account.list_webhook_endpoints, self)),
            ("GET", "/v1/reporting/report_types/{id}", partial(reporting.retrieve_type, self)),
            ("POST", "/v1/reporting/report_runs", partial(reporting.create_run, self)),
            ("GET", "/v1/reporting/report_runs/{id}", partial(reporting.retrieve_run, self)),
            ("GET", "/v1/files/{id}/contents", partial(reporting.file_contents, self)),
        ]

    def admits(self, headers: Mapping[str, str]) -> bool:
        return headers.get("Authorization") == f"Bearer {self.settings['api_key']}"

    def parse(self, body: str, query: str) -> Json:
        return params.parse_form(body or query)

    def token_of(self, request: Request) -> str:
        fields = request.params
        payment = self.books.payments.get(request.id or str(fields.get("payment_intent")))
        return payment.token if payment else str(fields.get("payment_method") or fields.get("destination"))

    def problem(self, problem: Problem, message: str = "") -> Reply:
        status, error_type, code = PROBLEMS[problem]
        return Reply(status, {"error": {"type": error_type, "code": code, "message": message or problem}})

    def key_reused(self) -> Reply:
        return Reply(400, {"error": {"type": "idempotency_error", "message": "The key had other parameters."}})

    def webhooks(self, subject: Subject) -> list[Json]:
        return objects.events(self.books, subject)

    def webhook_headers(self, body: str) -> dict[str, str]:
        now = int(time.time())
        signature = hmac.digest(self.settings["webhook_secrets"][0].encode(), f"{now}.{body}".encode(), "sha256")
        return {"Stripe-Signature": f"t={now},v1={signature.hex()}"}

    def create_intent(self, request: Request) -> Reply:
        asked = _read(request, params.CreateIntent)
        currency, wishes = asked.currency.upper(), asked.payment_method_options.card
        amount, manual = _amount(asked.amount, currency), asked.capture_method == "manual"
        saved_cards.use(self, asked)
        if tokens.behaviour_of(asked.payment_method).unsupported:
            error = {"type": "invalid_request_error", "param": "currency", "message": "Invalid currency"}
            raise Rejected(Reply(400, {"error": error}))
        if amount < MINIMUMS.get(currency, 1):
            raise Rejected(_error("amount_too_small", param="amount"))
        allows_multicapture = manual and tokens.behaviour_of(asked.payment_method).multicapture
        payment = Payment(
            id=new_id(self.name, "pi"),
            provider=self.name,
            token=asked.payment_method,
            key=request.key,
            amount=amount,
            currency=currency,
            created_at=self.books.now,
            manual=manual,
            multicapture=allows_multicapture and wishes.request_multicapture == "if_available",
            incremental=manual and wishes.request_incremental_authorization == "if_available",
            customer=asked.customer,
            metadata=asked.metadata,
        )
        if self.books.account(self.name).plain and wishes != params.CardOptions():
            payment.status = "unconfirmed"
            self.books.journal.save(payment)
            message = "This account is not eligible for the requested card features."
            return _error("payment_intent_invalid_parameter", message=message, payment_intent=objects.intent(payment))
        cards.authorize(self.books, payment, cardholder_present=not asked.off_session)
        intent = objects.intent(payment, origin=request.origin, expand=bool(asked.expand))
        if payment.decline:
            return Reply(
                402, {"error": {**objects.card_error(payment.decline, payment.token), "payment_intent": intent}}
            )
        return Reply(200, intent)

    def retrieve_intent(self, request: Request) -> Reply:
        expand = bool(_read(request, params.Expandable).expand)
        return Reply(200, objects.intent(self._payment(request.id), origin=request.origin, expand=expand))

    def list_intents(self, request: Request) -> Reply:
        asked = _read(request, params.ListIntents)
        since = asked.created.get("gte", 0)
        recent = takewhile(lambda each: each.created_at.timestamp() >= since, reversed(self.books.payments.values()))
        ours = (each for each in recent if each.provider == self.name and asked.customer in ("", each.customer))
        return _page("payment_intents", asked, ours, lambda each: objects.intent(each, origin=request.origin))

    def search_intents(self, request: Request) -> Reply:
        """Finds only a metadata value that is also the intent's idempotency key."""
        _, field, _, value, _ = _read(request, params.Search).query.split("'")
        payment = self.books.payments_by_key.get((self.name, value))
        found = []
        if payment and payment.metadata.get(field) == value and payment.created_at + SEARCH_LAG <= self.books.now:
            found.append(objects.intent(payment, origin=request.origin))
        return Reply(200, {"object": "search_result", "data": found, "has_more": False, "next_page": None})

    def increment(self, request: Request) -> Reply:
        payment = self._payment(request.id)
        change = self._change(request, payment, "increment", _read(request, params.Increment).amount)
        return self._apply(payment, change) or Reply(200, objects.intent(payment))

    def capture(self, request: Request) -> Reply:
        asked, payment = _read(request, params.Capture), self._payment(request.id)
        if asked.final_capture is not None and not payment.multicapture:
            raise Rejected(_error("payment_intent_invalid_parameter", param="final_capture"))
        releases = asked.amount_to_capture == 0 and asked.final_capture and payment.captured
        change = self._change(request, payment, "cancel" if releases else "capture", asked.amount_to_capture)
        if not cards.refusal_of(payment, change):
            payment.metadata |= asked.metadata
        refused = self._apply(payment, change, final=asked.final_capture is not False)
        return refused or Reply(200, objects.intent(payment))

    def cancel(self, request: Request) -> Reply:
        _read(request, params.Params)
        payment = self._payment(request.id)
        if payment.captured:
            return _error(REFUSALS["not_held"], payment_intent=objects.intent(payment))
        change = self._change(request, payment, "cancel", 0)
        return self._apply(payment, change) or Reply(200, objects.intent(payment))

    def create_refund(self, request: Request) -> Reply:
        asked = _read(request, params.CreateRefund)
        payment = self._payment(asked.payment_intent)
        refund = self._change(request, payment, "refund", asked.amount)
        refund.metadata = asked.metadata
        return self._apply(payment, refund) or Reply(200, objects.refund(refund))

    def retrieve_refund(self, request: Request) -> Reply:
        refund = self.books.changes.get(request.id)
        if not refund or (refund.provider, refund.kind) != (self.name, "refund"):
            return _error("resource_missing", status=404, param="id")
        return Reply(200, objects.refund(refund))

    def list_refunds(self, request: Request) -> Reply:
        asked = _read(request, params.ListRefunds)
        refunds = (self.books.changes[each] for each in reversed(self._payment(asked.payment_intent).refund_ids))
        return _page("refunds", asked, refunds, objects.refund)

    def create_transfer(self, request: Request) -> Reply:
        asked = _read(request, params.CreateTransfer)
        if tokens.family(asked.destination) not in tokens.ACCOUNTS:
            raise Rejected(_error("resource_missing", param="destination"))
        if tokens.behaviour_of(asked.destination).payout_ends == "refused":
            return _error("insufficient_capabilities_for_transfer")
        payout = Payout(
            id=new_id(self.name, "tr"),
            provider=self.name,
            token=asked.destination,
            key=asked.transfer_group,
            amount=_amount(asked.amount, asked.currency.upper()),
            currency=asked.currency.upper(),
            created_at=self.books.now,
            metadata=asked.metadata,
        )
        if not reports.can_pay_out(self, payout.amount, payout.currency):
            return _error("balance_insufficient")
        payouts.pay_out(self.books, payout)
        return Reply(200, objects.transfer(payout))

    def retrieve_transfer(self, request: Request) -> Reply:
        payout = self.books.payouts.get(request.id)
        if not payout or payout.provider != self.name:
            return _error("resource_missing", status=404, param="id")
        return Reply(200, objects.transfer(payout))

    def list_transfers(self, request: Request) -> Reply:
        asked = _read(request, params.ListTransfers)
        payout = self.books.payouts_by_key.get((self.name, asked.transfer_group))
        return _page("transfers", asked, [payout] if payout else [], objects.transfer)

    def _payment(self, payment_id: str) -> Payment:
        if not (payment := self.books.payment_at(self.name, payment_id)):
            raise Rejected(_error("resource_missing", status=404, param="intent"))
        return payment

    def _change(self, request: Request, payment: Payment, kind: ChangeKind, value: int) -> Change:
        return cards.new_change(self.books, payment, kind, key=request.key, amount=_amount(value, payment.currency))

    def _apply(self, payment: Payment, change: Change, *, final: bool = False) -> Reply | None:
        """Returns the error, if there is one."""
        refusal = cards.refusal_of(payment, change)
        if refusal == "declined":
            return Reply(402, {"error": objects.card_error("not_allowed", payment.token)})
        if refusal:
            return _error(REFUSALS[refusal], payment_intent=objects.intent(payment))
        cards.apply(self.books, payment, change, final=final)
        return None


def _read(request: Request, shape: type[P]) -> P:
    return msgspec.convert(request.params, shape, strict=False)


def _error(code: str, status: int = 400, **details: object) -> Reply:
    message = code.replace("_", " ").capitalize()
    return Reply(status, {"error": {"type": "invalid_request_error", "code": code, "message": message, **details}})


def _amount(value: int, currency: str) -> int:
    if (amount := units.from_wire("stripe", value, currency)) is None:
        raise Rejected(_error("parameter_invalid_integer", param="amount"))
    return amount


def _page(resource: str, page: params.Page, newest_first: Iterable[M], render: Callable[[M], Json]) -> Reply:
    if page.starting_after:
        newest_first = islice(dropwhile(lambda each: each.id != page.starting_after, newest_first), 1, None)
    found = list(islice(newest_first, page.limit + 1))
    data = [render(each) for each in found[: page.limit]]
    return Reply(200, {"object": "list", "url": f"/v1/{resource}", "data": data, "has_more": len(found) > page.limit})
