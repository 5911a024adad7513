from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import stripe
from msgspec.structs import replace
from requests.structures import CaseInsensitiveDict

from payments.providers import outcomes
from payments.providers.accounts import Check, Needs
from payments.providers.base import (
    UNSUPPORTED,
    AnyNotice,
    Call,
    CardCheck,
    Download,
    Feature,
    Kind,
    Outcome,
    Provider,
    Result,
    Scenario,
    WrongReference,
)
from payments.providers.methods import Method
from payments.providers.stripe import objects, saved_cards, webhooks
from payments.providers.stripe.account import AccountReader
from payments.providers.stripe.declines import decline
from payments.providers.stripe.disputes import StripeDisputes
from payments.providers.stripe.methods import read_method
from payments.providers.stripe.objects import CLOSED_BY, OPERATION, UNITS, Json
from payments.providers.stripe.report_runs import ReportRuns
from payments.providers.stripe.transport import Transport

if TYPE_CHECKING:
    from stripe.params import PaymentIntentCaptureParams, PaymentIntentCreateParams, PaymentIntentListParams

MINIMUMS = {
    **dict.fromkeys(("AUD", "BRL", "CAD", "CHF", "EUR", "INR", "JPY", "KRW", "NZD", "SGD", "USD"), 50),
    **{"DKK": 250, "GBP": 30, "HUF": 17_500, "MXN": 1000, "NOK": 300, "PLN": 200, "SEK": 300},
}
THREE_DECIMAL_CURRENCIES = {"BHD", "JOD", "KWD", "OMR", "TND"}
FEATURE_PARAMETERS = {
    Feature.INCREMENTS: "request_incremental_authorization",
    Feature.MULTICAPTURE: "request_multicapture",
}
TEST_CARDS = {
    Scenario.APPROVED: "pm_card_visa",
    Scenario.AVAILABLE_AT_ONCE: "pm_card_bypassPending",
    Scenario.DECLINED: "pm_card_chargeDeclined",
    Scenario.DISPUTED: "pm_card_createDispute",
}
PAGE_SIZE = 100
MOST_LISTED = 300
CLOCK_SKEW = timedelta(minutes=5)
# The calls that make an object of their own, and what reads it.
READERS: dict[Kind, Callable[[Json], Outcome]] = {
    Kind.AUTHORIZE: objects.authorization,
    Kind.REFUND: objects.refund,
    Kind.PAYOUT: objects.payout,
}


class StripeProvider(Provider):
    name = "stripe"
    key_lifetime = timedelta(hours=24)
    final_capture_releases = True
    names_captures = False
    states_dispute_fees = True

    def __init__(
        self,
        *,
        api_key: str,
        webhook_secrets: Sequence[str],
        url: str,
        return_url: str,
        increments: bool = False,
        multicapture: bool = False,
        timeout_seconds: float = outcomes.READ_TIMEOUT_SECONDS,
    ) -> None:
        stripe.enable_telemetry = False  # The SDK has only this global switch.
        self._webhook_secrets = webhook_secrets
        self._return_url = return_url
        self.is_live = not api_key.startswith(("sk_test_", "rk_test_"))
        has = {Feature.INCREMENTS: increments, Feature.MULTICAPTURE: multicapture}
        self.missing_features = tuple(feature for feature in Feature if not has[feature])
        self._api_key, self._files_url = api_key, url.replace("//api.stripe.com", "//files.stripe.com")
        self._client = stripe.StripeClient(
            api_key,
            base_addresses={"api": url, "connect": url, "files": self._files_url, "meter_events": url},
            max_network_retries=0,
            http_client=Transport(url, timeout_seconds),
        )
        self._api = self._client.v1
        self.disputes = StripeDisputes(self._client)

    def send(self, call: Call) -> Outcome:
        if call.kind is not Kind.CANCEL and call.amount % self.unit(call.currency):
            return outcomes.INEXACT_AMOUNT
        # After a restore, a later key than the one that we know of may have paid.
        if call.kind is Kind.PAYOUT and call.refusals and (found := self.look_up(call, "")) != outcomes.ABSENT:
            return found
        try:
            try:
                return self._send(call)
            except stripe.StripeError as error:
                if call.kind is Kind.PAYOUT and _error_body(error).get("code") == "balance_insufficient":
                    return self._lack_of_funds(call.currency)
                return _refusal(call, error) or _inconclusive(error)
        except Exception as error:  # An answer that cannot be read may still have moved money.
            return outcomes.unanswered(error)

    def look_up(self, call: Call, reference: str) -> Outcome:
        try:
            return self._look_up(call, reference)
        except stripe.StripeError as error:
            return replace(_inconclusive(error), result=Result.UNKNOWN)
        except Exception as error:
            return outcomes.unanswered(error)

    def verify(self, call: Call, reference: str) -> Outcome:
        if call.kind not in READERS:  # A change to a hold has no reference of its own.
            return self.look_up(call, "")
        try:
            found = self._retrieve(call, reference)
        except stripe.StripeError as error:
            if error.http_status in (400, 404):
                raise WrongReference("it has no such record") from None
            return replace(_inconclusive(error), result=Result.UNKNOWN)
        except Exception as error:
            return outcomes.unanswered(error)
        _require_made_for(call, found)
        return READERS[call.kind](found)

    def describe_card(self, token: str) -> Method | None:
        try:
            return read_method(self._api.payment_methods.retrieve(token).to_dict())
        except Exception:  # The authorization's own reply will tell.
            return None

    def read_webhook(self, body: bytes, headers: Mapping[str, str]) -> list[AnyNotice]:
        signature = CaseInsensitiveDict(headers).get("Stripe-Signature", "")
        return webhooks.read(body, signature, self._webhook_secrets)

    def fetch_reports(self, cursor: str, *, since: datetime, now: datetime) -> Iterator[Download]:
        return ReportRuns(self._api, self._files_url, self._api_key).download_ready(cursor, since=since, now=now)

    def check_account(self, needs: Needs) -> Iterator[Check]:
        return AccountReader(self._api, needs, is_live=self.is_live, missing_features=self.missing_features).checks()

    def check_card(self, token: str, customer: str, currency: str) -> CardCheck:
        return saved_cards.check(self._api, token, customer)

    def send_with_test_card(self, call: Call, scenario: Scenario) -> Outcome:
        return self.send(replace(call, token=TEST_CARDS[scenario]))

    @classmethod
    def needs_customer(cls, token: str) -> bool:
        return token.startswith(saved_cards.ID_PREFIXES)

    @classmethod
    def minimum(cls, currency: str) -> int:
        return MINIMUMS.get(currency, cls.unit(currency))

    @classmethod
    def unit(cls, currency: str) -> int:
        return UNITS.smallest(currency)

    @classmethod
    def step(cls, currency: str) -> int:
        # Stripe once required these to end in 0, and may still.
        return 10 if currency in THREE_DECIMAL_CURRENCIES else cls.unit(currency)

    def _send(self, call: Call) -> Outcome:
        intents, payment = self._api.payment_intents, call.payment_reference
        options: stripe.RequestOptions = {"idempotency_key": call.idempotency_key}
        match call.kind:
            case Kind.AUTHORIZE:
                # The commonest call. Raw, it skips the SDK's objects, which cost as much as the request.
                arguments: Json = {**self._authorization(call), **options}
                reply = self._client.raw_request("post", "/v1/payment_intents", **arguments)
                return objects.authorization(reply.data)
            case Kind.REFUND:
                refund = self._api.refunds.create(
                    {"payment_intent": payment, "amount": _amount(call), "metadata": {OPERATION: call.key}},
                    options,
                )
                return objects.refund(refund.to_dict())
            case Kind.PAYOUT:
                transfer = self._api.transfers.create(
                    {
                        "amount": _amount(call),
                        "currency": call.currency.lower(),
                        "destination": call.payout_account,
                        "transfer_group": call.key,
                        "metadata": {OPERATION: call.key},
                    },
                    options,
                )
                return objects.payout(transfer.to_dict())
            case Kind.INCREMENT:
                total = UNITS.to_provider(call.authorized_before + call.amount, call.currency)
                intent = intents.increment_authorization(payment, {"amount": total}, options)
            case Kind.CANCEL if not call.captured_before:
                intent = intents.cancel(payment, {}, options)
            case Kind.CAPTURE | Kind.CANCEL:
                intent = intents.capture(payment, _capture(call), options)
        result = Result.PENDING if intent.status == "processing" else Result.SUCCEEDED
        return Outcome(result=result, hold=objects.hold(intent.to_dict()))

    def _authorization(self, call: Call) -> "PaymentIntentCreateParams":
        params: PaymentIntentCreateParams = {
            "amount": _amount(call),
            "currency": call.currency.lower(),
            "payment_method": call.token,
            "allowed_payment_method_types": ["card"],
            "capture_method": "automatic" if call.capture else "manual",
            "confirm": True,
            "metadata": {OPERATION: call.key},
            "expand": ["latest_charge"],
        }
        if call.customer:
            params["customer"] = call.customer
        if call.customer and call.save:  # It attaches a card that is not attached yet, which would else be spent.
            params["setup_future_usage"] = "off_session"
        if call.cardholder_present:
            params["return_url"] = self._return_url
        else:
            params["off_session"] = True
        if asked := _features_asked(call):
            params["payment_method_options"] = {"card": asked}
        return params

    def _lack_of_funds(self, currency: str) -> Outcome:
        """Stripe gives the same error where funds have yet to come, and where it converts all that comes."""
        with suppress(stripe.StripeError):
            if currency not in (held := objects.currencies(self._api.balance.retrieve().to_dict())):
                detail = f"The Stripe account has no {currency} balance. It can pay out only {', '.join(held)}."
                return Outcome(result=Result.FAILED_FOR_GOOD, code="unsupported_currency", detail=detail)
        detail = f"The available {currency} balance at Stripe does not cover it."
        return Outcome(result=Result.KEY_REFUSED, code=outcomes.BALANCE_INSUFFICIENT, detail=detail)

    def _look_up(self, call: Call, reference: str) -> Outcome:
        if reference and call.kind in READERS:
            return READERS[call.kind](self._retrieve(call, reference))
        match call.kind:
            case Kind.AUTHORIZE:
                return self._find_intent(call)
            case Kind.REFUND:
                refunds = self._api.refunds.list({"payment_intent": call.payment_reference, "limit": PAGE_SIZE})
                return _find(call, refunds, objects.refund)
            case Kind.PAYOUT:
                return _find(call, self._api.transfers.list({"transfer_group": call.key}), objects.payout)
        return objects.change_to_hold(call, self._api.payment_intents.retrieve(call.payment_reference).to_dict())

    def _retrieve(self, call: Call, reference: str) -> Json:
        if call.kind is Kind.AUTHORIZE:
            return self._api.payment_intents.retrieve(reference, {"expand": ["latest_charge"]}).to_dict()
        return (self._api.refunds if call.kind is Kind.REFUND else self._api.transfers).retrieve(reference).to_dict()

    def _find_intent(self, call: Call) -> Outcome:
        def read(intent: Json) -> Outcome:
            return objects.authorization(self._retrieve(call, intent["id"]))

        since = int((call.created_at - CLOCK_SKEW).timestamp())
        filters: PaymentIntentListParams = {"created": {"gte": since}, "limit": PAGE_SIZE}
        if call.customer:
            filters["customer"] = call.customer
        outcome = _find(call, self._api.payment_intents.list(filters), read)
        if outcome != outcomes.NOT_FOUND:
            return outcome
        # The list is current but shows the newest first. Search reaches what is buried, but lags, so it proves nothing.
        found = self._api.payment_intents.search({"query": f"metadata['{OPERATION}']:'{call.key}'"})
        outcome = _find(call, found, read)
        return outcomes.NOT_FOUND if outcome == outcomes.ABSENT else outcome


def _amount(call: Call) -> int:
    return UNITS.to_provider(call.amount, call.currency)


def _features_asked(call: Call) -> Any:
    """`if_available` tolerates a card that lacks a feature, but not an account."""
    asked = () if call.capture else (feature for feature in Feature if feature not in call.without)
    return {FEATURE_PARAMETERS[feature]: "if_available" for feature in asked}


def _capture(call: Call) -> "PaymentIntentCaptureParams":
    """A partly captured intent cannot be cancelled: a final capture of nothing releases the rest."""
    releasing = call.kind is Kind.CANCEL
    params: PaymentIntentCaptureParams = {"amount_to_capture": 0 if releasing else _amount(call)}
    if call.multicapture:
        params["final_capture"] = call.final or releasing
    if params.get("final_capture", True):
        params["metadata"] = {CLOSED_BY: call.key}
    return params


def _find(call: Call, page: Any, read: Callable[[Json], Outcome]) -> Outcome:
    """Only a list that is read to its end proves that the call made nothing."""
    for count, item in enumerate(page.auto_paging_iter(), 1):
        if objects.key_of(found := item.to_dict()) == call.key and not objects.is_left_over(found):
            return read(found)
        if count == MOST_LISTED:
            return outcomes.NOT_FOUND
    return outcomes.ABSENT


def _require_made_for(call: Call, found: Json) -> None:
    currency = found["currency"].upper()
    amount = UNITS.to_iso(found["amount"], currency)
    outcomes.require_same(call, amount=amount, currency=currency, key=objects.key_of(found))
    if call.kind is Kind.AUTHORIZE and (found["capture_method"] != "manual") != call.capture:
        raise WrongReference("it is a hold" if call.capture else "it is not a hold")
    if call.kind is Kind.AUTHORIZE and found["payment_method"] not in (None, call.token):
        raise WrongReference("another card paid it")
    if call.kind is Kind.REFUND and found["payment_intent"] != call.payment_reference:
        raise WrongReference("it refunds another payment")
    if call.kind is Kind.PAYOUT and found["destination"] != call.payout_account:
        raise WrongReference("it went to another account")


def _error_body(error: stripe.StripeError) -> Json:
    body = error.json_body.get("error") if isinstance(error.json_body, dict) else None
    return body if isinstance(body, dict) else {}


def _inconclusive(error: stripe.StripeError) -> Outcome:
    if not error.http_status:
        return outcomes.unanswered(error)
    body = _error_body(error)
    return outcomes.inconclusive(error.http_status, error.headers or {}, body.get("code") or body.get("type"))


def _refusal(call: Call, error: stripe.StripeError) -> Outcome | None:
    """Stripe's own verdict on this request. Had the key moved money, that reply would have come instead."""
    body = _error_body(error)
    if error.http_status not in (400, 402, 404):
        return None
    intent, reason = body.get("payment_intent") or {}, body.get("code") or ""
    if body.get("type") == "card_error":
        return decline(body, intent.get("id", "") if call.kind is Kind.AUTHORIZE else "")
    if body.get("type") != "invalid_request_error" or reason == "idempotency_key_in_use":
        return None
    if call.kind is Kind.AUTHORIZE and reason == objects.INVALID_PARAMETER and _features_asked(call):
        detail = "Stripe says that the account lacks what STRIPE_INCREMENTS or STRIPE_MULTICAPTURE claims."
        return Outcome(result=Result.KEY_REFUSED, code=outcomes.FEATURE_MISSING, detail=detail)
    ended = intent.get("status") in ("succeeded", "canceled")
    if ended and call.kind is Kind.CANCEL:
        return objects.change_to_hold(call, intent)
    if reason == "charge_disputed":
        return Outcome(result=Result.FAILED_FOR_NOW, code="disputed", detail=reason)
    if ended and call.kind in (Kind.CAPTURE, Kind.INCREMENT):
        code = "hold_ended"
    elif body.get("param") in ("payment_method", "customer"):
        code = "invalid_card"
    elif call.kind is Kind.AUTHORIZE and body.get("param") == "currency":
        code = UNSUPPORTED
    elif body.get("param") == "destination":
        code = "invalid_account"
    elif call.kind is Kind.AUTHORIZE and reason in ("amount_too_small", "amount_too_large"):
        code = reason
    else:
        code = "refused"
    hold = objects.hold(intent) if "amount_received" in intent and call.kind not in READERS else None
    return Outcome(result=Result.FAILED_FOR_GOOD, code=code, detail=reason or body["type"], hold=hold)
