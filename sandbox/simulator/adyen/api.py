from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec

from sandbox.simulator import cards, payouts, reports, tokens, units
from sandbox.simulator.adyen import accounting, objects, params, saved_cards
from sandbox.simulator.adyen.account import AccountPages
from sandbox.simulator.adyen.disputes import DisputeCalls
from sandbox.simulator.books import new_id
from sandbox.simulator.records import Change, ChangeKind, Payment, Payout, Subject
from sandbox.simulator.wire import Endpoint, Json, Problem, Rejected, Reply, Request, Wire

C = TypeVar("C", bound=params.AtMerchant)

PROBLEMS: dict[Problem, tuple[int, str, str]] = {
    "invalid": (400, "702", "validation"),
    "unauthorized": (401, "000", "security"),
    "key_in_use": (422, "704", "validation"),
    "rate_limited": (429, "000", "security"),
    "internal": (500, "904", "internal"),
    "unavailable": (503, "703", "internal"),
}
# The key of each API, by the first part of its path. Any other API takes `api_key`.
COMPANY_KEYS = {"checkout": "api_key", "management": "management_api_key", "reports": "reports_api_key"}
PLATFORM_KEYS = {"btl": "transfers_api_key", "bcl": "transfers_api_key", "balanceplatform": "balance_reports_api_key"}
REPORT_PATH = "/reports/download/MerchantAccount/{}/settlement_detail_report_batch_{{id}}.csv"


class AdyenWire(Wire):
    name = "adyen"
    key_lifetime = timedelta(days=7)
    max_key_length = 64

    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        return [
            *AccountPages(self).endpoints(),
            ("POST", "/checkout/v72/paymentMethods", self.payment_methods),
            ("POST", "/checkout/v72/payments", self.create_payment),
            ("POST", "/checkout/v72/payments/{id}/amountUpdates", partial(self.modify, "increment")),
            ("POST", "/checkout/v72/payments/{id}/captures", partial(self.modify, "capture")),
            ("POST", "/checkout/v72/payments/{id}/refunds", partial(self.modify, "refund")),
            ("POST", "/checkout/v72/payments/{id}/cancels", self.cancel),
            ("GET", "/checkout/v72/storedPaymentMethods", partial(saved_cards.list_tokens, self)),
            *DisputeCalls(self.books, self.settings["merchant_account"]).endpoints(),
            ("POST", "/checkout/v72/cancels", self.cancel_by_reference),
            ("POST", "/btl/v4/transfers", self.create_transfer),
            ("GET", "/btl/v4/transfers", self.find_transfers),
            ("GET", "/btl/v4/transfers/{id}", self.get_transfer),
            ("GET", REPORT_PATH.format(self.settings["merchant_account"]), self.download_report),
            ("GET", f"{accounting.FOLDER}/{{id}}", self.download_accounting_report),
        ]

    def download_report(self, request: Request) -> Reply:
        batch = [row for row in reports.rows(self) if str(row.batch) == request.id and row.closes_at <= self.books.now]
        if not batch:
            return _error(404, "000", "validation", "Not found")
        return Reply(200, reports.write(self, batch, reports.COLUMNS[self.name]))

    def download_accounting_report(self, request: Request) -> Reply:
        text = accounting.of_day(self, request.id)
        return Reply(200, text) if text else _error(404, "000", "validation", "Not found")

    def admits(self, headers: Mapping[str, str]) -> bool:
        return bool(self._key_name(headers))

    def forbids(self, path: str, headers: Mapping[str, str]) -> Reply | None:
        """On a full account, the Checkout key has every role."""
        api, given = path.split("/")[2], self._key_name(headers)
        if given == (COMPANY_KEYS | PLATFORM_KEYS).get(api, "api_key") or (given == "api_key" and not self._is_plain):
            return None
        if (api in PLATFORM_KEYS) != (given in PLATFORM_KEYS.values()):
            return self.problem("unauthorized")
        return _error(403, "010", "security", "Not allowed")

    def _key_name(self, headers: Mapping[str, str]) -> str:
        names = (name for name in self.settings if name.endswith("api_key"))
        return next((name for name in names if self.settings[name] == headers.get("X-API-Key")), "")

    @property
    def _is_plain(self) -> bool:
        return self.books.account(self.name).plain

    def parse(self, body: str, query: str) -> Json:
        return msgspec.json.decode(body, type=dict) if body else dict(parse_qsl(query))

    def token_of(self, request: Request) -> str:
        if payment := self.books.payments.get(request.id):
            return payment.token
        if not request.key:  # A card's check has none, and meets none of the card's faults.
            return ""
        for parent, name in (("paymentMethod", "storedPaymentMethodId"), ("counterparty", "balanceAccountId")):
            with suppress(KeyError, TypeError):
                return str(request.params[parent][name])
        return ""

    def problem(self, problem: Problem, message: str = "") -> Reply:
        return _error(*PROBLEMS[problem], message or problem)

    def webhooks(self, subject: Subject) -> list[Json]:
        return objects.webhooks(self.books, subject, self.settings)

    def webhook_headers(self, body: str) -> dict[str, str]:
        headers = {"Authorization": f"Basic {b64encode(self.settings['webhook_logins'][0].encode()).decode()}"}
        if '"notificationItems":' not in body:
            headers["HmacSignature"] = objects.sign(body, self.settings)
        return headers

    def payment_methods(self, request: Request) -> Reply:
        asked = self._read(request, params.ListMethods)
        cards_are_taken = not asked.amount or self._takes(asked.amount)
        return Reply(200, {"paymentMethods": [{"type": "scheme", "name": "Cards"}] if cards_are_taken else []})

    def _takes(self, amount: params.Amount) -> bool:
        return amount.currency in (self.books.account(self.name).currencies or [amount.currency])

    def create_payment(self, request: Request) -> Reply:
        asked = self._read(request, params.CreatePayment)
        token = saved_cards.token_for(self, asked)
        if asked.amount.value == 0:  # It only checks the token, and counts as no charge of a scripted card.
            return Reply(200, {"pspReference": new_id(self.name, ""), "resultCode": "Authorised"})
        if tokens.behaviour_of(token).unsupported or not self._takes(asked.amount):
            raise Rejected(_error(500, "905_1", "configuration", "Could not find an acquirer account"))
        payment = Payment(
            id=new_id(self.name, ""),
            provider=self.name,
            token=token,
            key=asked.reference,
            amount=_amount(asked.amount),
            currency=asked.amount.currency,
            created_at=self.books.now,
            manual=asked.additional_data.get("manualCapture") == "true",
            incremental=asked.additional_data.get("authorisationType") == "PreAuth",
            customer=asked.shopper_reference,
            metadata=asked.metadata,
        )
        cards.authorize(self.books, payment, cardholder_present=asked.recurring_processing_model == "CardOnFile")
        return Reply(200, objects.payment_reply(payment, request.origin))

    def modify(self, kind: ChangeKind, request: Request) -> Reply:
        asked = self._read(request, params.Modification)
        payment = self.books.payment_at(self.name, request.id)
        change = self._change(request, payment, kind, asked)
        change.amount, change.currency = _amount(asked.amount), asked.amount.currency
        return self._receive(payment, change, paymentPspReference=request.id, amount=objects.amount(change))

    def cancel(self, request: Request) -> Reply:
        payment = self.books.payment_at(self.name, request.id)
        change = self._change(request, payment, "cancel", self._read(request, params.Checkout))
        return self._receive(payment, change, paymentPspReference=request.id)

    def cancel_by_reference(self, request: Request) -> Reply:
        asked = self._read(request, params.CancelByReference)
        payment = self.books.payments_by_key.get((self.name, asked.payment_reference))
        change = self._change(request, payment, "cancel", asked)
        change.by_key = True
        return self._receive(payment, change, paymentReference=asked.payment_reference)

    def create_transfer(self, request: Request) -> Reply:
        asked = msgspec.convert(request.params, params.CreateTransfer)
        if not self._is_ours(asked.balance_account_id):
            raise Rejected(_invalid_field("balanceAccountId", asked.balance_account_id))
        if asked.category == "bank":
            if (account := asked.counterparty.transfer_instrument_id) != tokens.OWN_INSTRUMENT or not asked.priority:
                raise Rejected(_invalid_field("counterparty.transferInstrumentId", account))
        elif tokens.family(account := asked.counterparty.balance_account_id) not in tokens.ACCOUNTS:
            raise Rejected(_invalid_field("counterparty.balanceAccountId", account))
        payout = Payout(
            id=new_id(self.name, ""),
            provider=self.name,
            token=account,
            key=asked.reference,
            amount=_amount(asked.amount),
            currency=asked.amount.currency,
            created_at=self.books.now,
            category=asked.category,
        )
        payout.unfunded = not reports.can_pay_out(self, payout.amount, payout.currency)
        payouts.pay_out(self.books, payout)
        if tokens.behaviour_of(account).pending_for:
            return Reply(202, {**objects.transfer(payout, self.settings), "status": "received", "reason": "pending"})
        # The reply shows the step before the booking, which only a webhook or a read tells of.
        status = "authorised" if payout.status == "booked" else payout.status
        return Reply(200, {**objects.transfer(payout, self.settings), "status": status})

    def get_transfer(self, request: Request) -> Reply:
        payout = self.books.payouts.get(request.id)
        if not payout or payout.provider != self.name:
            return _transfer_error("Transfer not found")
        return Reply(200, objects.transfer(payout, self.settings))

    def find_transfers(self, request: Request) -> Reply:
        asked = msgspec.convert(request.params, params.FindTransfers)
        payout = self.books.payouts_by_key.get((self.name, asked.reference))
        if not payout or not self._is_ours(asked.balance_account_id):
            return Reply(200, {"data": []})
        in_time = asked.created_since <= payout.created_at <= asked.created_until
        return Reply(200, {"data": [objects.transfer(payout, self.settings)] if in_time else []})

    def _is_ours(self, balance_account: str) -> bool:
        return balance_account == self.settings["balance_account"]

    def _read(self, request: Request, shape: type[C]) -> C:
        asked = msgspec.convert(request.params, shape)
        if asked.merchant_account != self.settings["merchant_account"]:
            raise Rejected(_error(403, "901", "security", "Invalid Merchant Account"))
        return asked

    def _change(self, request: Request, payment: Payment | None, kind: ChangeKind, asked: params.Checkout) -> Change:
        if payment:
            remaining = payment.amount - payment.captured
            return cards.new_change(self.books, payment, kind, key=asked.reference, amount=remaining)
        return Change(
            id=new_id(self.name, ""),
            kind=kind,
            payment_id=request.id,
            provider=self.name,
            token="",
            key=asked.reference,
            amount=0,
            currency="EUR",
            created_at=self.books.now,
        )

    def _receive(self, payment: Payment | None, change: Change, **echoed: object) -> Reply:
        """The reply is the same whatever the verdict, which goes by webhook."""
        if not payment:
            change.refusal = "unknown_payment"
        elif change.currency != payment.currency:
            change.refusal = "wrong_currency"
        else:
            change.refusal = cards.refusal_of(payment, change)
        if payment and not change.refusal:
            # Unless Adyen has turned on multiple partial captures, the first capture releases the rest.
            cards.apply(self.books, payment, change, final=self._is_plain)
        else:
            change.status = "refused"
            self.books.announce(change)
        receipt = {"status": "received", "pspReference": change.id, "reference": change.key}
        return Reply(201, {**receipt, "merchantAccount": self.settings["merchant_account"], **echoed})


def _amount(asked: params.Amount) -> int:
    amount = units.from_wire("adyen", asked.value, asked.currency)
    if amount is None or amount <= 0:
        raise Rejected(_error(422, "137", "validation", "Invalid amount specified"))
    return amount


def _error(status: int, code: str, error_type: str, message: str) -> Reply:
    return Reply(status, {"status": status, "errorCode": code, "errorType": error_type, "message": message})


def _transfer_error(message: str, **more: object) -> Reply:
    return Reply(
        422,
        {"status": 422, "errorCode": "30_081", "type": "about:blank", "title": message, "detail": message, **more},
    )


def _invalid_field(name: str, value: str) -> Reply:
    field = {"name": name, "value": value, "message": "Not valid for this balance account"}
    return _transfer_error("Invalid transfer information provided", invalidFields=[field])
