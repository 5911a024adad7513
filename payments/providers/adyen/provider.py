import secrets
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from Adyen import AdyenError
from Adyen.services.checkout.modifications_api import ModificationsApi
from Adyen.services.checkout.payments_api import PaymentsApi
from Adyen.services.checkout.recurring_api import RecurringApi
from Adyen.services.transfers.transfers_api import TransfersApi
from msgspec.structs import replace
from requests import RequestException

from payments.providers import outcomes
from payments.providers.accounts import Check, Needs
from payments.providers.adyen import accounting, objects, reports, saved_cards
from payments.providers.adyen.account import Access, AccountReader
from payments.providers.adyen.client import connect
from payments.providers.adyen.disputes import AdyenDisputes
from payments.providers.adyen.methods import read_method
from payments.providers.adyen.objects import UNITS, Json
from payments.providers.adyen.webhooks import WebhookReader
from payments.providers.base import (
    UNNAMED,
    UNSUPPORTED,
    AnyNotice,
    Call,
    CardCheck,
    Download,
    Kind,
    Outcome,
    Provider,
    Result,
    Scenario,
    WrongReference,
)
from payments.providers.reports.lines import BadReport

KEY_STORE_ERRORS = {"703", "704"}
VALIDATION_CODES = {"800": "invalid_card", "803": "invalid_card", "137": "invalid_amount"}
TEST_CARD = {
    "type": "scheme",
    "encryptedCardNumber": "test_4111111111111111",
    "encryptedExpiryMonth": "test_03",
    "encryptedExpiryYear": "test_2030",
    "encryptedSecurityCode": "test_737",
}
TEST_HOLDERS = {Scenario.DECLINED: "DECLINED", Scenario.DISPUTED: "Chargeback"}  # The name picks the outcome.
CLOCK_SKEW = timedelta(minutes=5)
TRANSFER_SEARCH_SPAN = timedelta(days=30)


class AdyenProvider(Provider):
    name = "adyen"
    key_lifetime = timedelta(days=7)
    final_capture_releases = False
    names_captures = True
    states_dispute_fees = False

    def __init__(
        self,
        *,
        api_key: str,
        merchant_account: str,
        balance_account: str,
        hmac_keys: Sequence[str],
        webhook_logins: Sequence[str],
        checkout_url: str,
        transfers_url: str,
        reports_url: str,
        reports_api_key: str,
        transfers_api_key: str,
        balance_reports_url: str,
        balance_reports_api_key: str,
        management_url: str,
        management_api_key: str,
        first_batch: int,
        multicapture: bool,
        return_url: str,
        timeout_seconds: float = outcomes.READ_TIMEOUT_SECONDS,
    ) -> None:
        self._merchant_account = merchant_account
        self._balance_account = balance_account
        self._multicapture = multicapture
        self._return_url = return_url
        self._reports_folder = reports_url and f"{reports_url}/download/MerchantAccount/{merchant_account}"
        self._reports_api_key, self._first_batch = reports_api_key, first_batch
        self._balance_reports_url, self._balance_reports_api_key = balance_reports_url, balance_reports_api_key
        self._payments = connect(PaymentsApi, checkout_url, api_key, timeout_seconds)
        self._recurring = connect(RecurringApi, checkout_url, api_key, timeout_seconds)
        self.is_live = any("-live." in url.lower() for url in (checkout_url, transfers_url))
        self._modifications = connect(ModificationsApi, checkout_url, api_key, timeout_seconds)
        self._transfers = connect(TransfersApi, transfers_url, transfers_api_key, timeout_seconds)
        self._account = AccountReader(
            merchant_account=merchant_account,
            balance_account=balance_account,
            multicapture=multicapture,
            webhook_users=[login.partition(":")[0] for login in webhook_logins],
            checkout=Access(checkout_url, api_key),
            management=Access(management_url, management_api_key),
            transfers=Access(transfers_url, transfers_api_key),
            reports=Access(self._reports_folder, reports_api_key),
            balance_reports=Access(balance_reports_url, balance_reports_api_key),
        )
        self.disputes = AdyenDisputes(checkout_url, api_key, merchant_account, timeout_seconds)
        self._webhooks = WebhookReader(
            merchant_account=merchant_account,
            balance_account=balance_account,
            multicapture=multicapture,
            fetches_balance_reports=bool(balance_reports_url),
            hmac_keys=hmac_keys,
            logins=webhook_logins,
        )

    def send(self, call: Call) -> Outcome:
        if call.kind is not Kind.CANCEL and call.amount % self.unit(call.currency):
            return outcomes.INEXACT_AMOUNT
        try:
            return self._send(call)
        except AdyenError as error:
            return _refusal(call, error) or _inconclusive(error)
        except Exception as error:  # The SDK lets network errors through, and takes any 200 for a reply.
            return outcomes.unanswered(error)

    def look_up(self, call: Call, reference: str) -> Outcome:
        if call.kind is not Kind.PAYOUT:
            return outcomes.NOT_FOUND  # No call reads a payment or a modification.
        try:
            transfer = self._transfers.get_transfer(reference).message if reference else self._find(call)
            return objects.payout(transfer) if transfer else outcomes.NOT_FOUND
        except AdyenError as error:
            return replace(_inconclusive(error), result=Result.UNKNOWN)
        except Exception as error:
            return outcomes.unanswered(error)

    def verify(self, call: Call, reference: str) -> Outcome:
        if call.kind is not Kind.PAYOUT:
            return outcomes.NOT_FOUND
        try:
            transfer = self._transfers.get_transfer(reference).message
        except AdyenError as error:
            if error.status_code in (404, 422):
                raise WrongReference("it has no such record") from None
            return replace(_inconclusive(error), result=Result.UNKNOWN)
        except Exception as error:
            return outcomes.unanswered(error)
        currency = transfer["amount"]["currency"]
        amount = UNITS.to_iso(transfer["amount"]["value"], currency)
        outcomes.require_same(call, amount=amount, currency=currency, key=transfer.get("reference", ""))
        return objects.payout(transfer)

    def read_webhook(self, body: bytes, headers: Mapping[str, str]) -> list[AnyNotice]:
        return self._webhooks.read(body, headers)

    def fetch_reports(self, cursor: str, *, since: datetime, now: datetime) -> Iterator[Download]:
        """The cursor holds the next settlement batch and, after a space, the next day of the accounting report."""
        next_batch, _, next_day = cursor.partition(" ")
        failure = None
        if self._reports_folder:
            first_batch = int(next_batch or self._first_batch)
            batches = reports.download_ready(self._reports_folder, self._reports_api_key, first_batch=first_batch)
            try:
                for batch, name, chunks in batches:
                    next_batch = str(batch + 1)
                    yield Download(name=name, chunks=chunks, cursor=f"{next_batch} {next_day}")
            except (BadReport, RequestException) as error:  # The accounting report has a key of its own, and goes on.
                failure = error
        if self._balance_reports_url:
            first, today = date.fromisoformat(next_day) if next_day else since.date(), now.astimezone(UTC).date()
            key = self._balance_reports_api_key
            for day, content in accounting.download_days(self._balance_reports_url, key, first=first, today=today):
                cursor = f"{next_batch} {day + timedelta(days=1)}"
                yield Download(name=accounting.name_for(day), chunks=content, cursor=cursor)
        if failure:
            raise failure

    def check_account(self, needs: Needs) -> Iterator[Check]:
        return self._account.check(needs)

    def fetch_report(self, name: str) -> Iterator[bytes]:
        return accounting.download_named(self._balance_reports_url, self._balance_reports_api_key, name)

    def check_card(self, token: str, customer: str, currency: str) -> CardCheck:
        def authorize_nothing() -> None:
            key, now = f"card-check-{secrets.token_hex(12)}", datetime.now(UTC)
            call = Call(kind=Kind.AUTHORIZE, key=key, amount=0, currency=currency, created_at=now, capture=True)
            self._payments.payments(_unmarked(self._authorization(replace(call, token=token, customer=customer))))

        return saved_cards.check(self._recurring, self._merchant_account, token, customer, authorize_nothing)

    def send_with_test_card(self, call: Call, scenario: Scenario) -> Outcome:
        request = _unmarked(self._authorization(call)) | {"shopperInteraction": "Ecommerce"}
        request["paymentMethod"] = TEST_CARD | {"holderName": TEST_HOLDERS.get(scenario, "Quittance")}
        del request["recurringProcessingModel"]
        try:
            reply = self._payments.payments(request, call.key).message
            return objects.authorization(call, reply, multicapture=self._multicapture)
        except AdyenError as error:
            return _refusal(call, error) or _inconclusive(error)
        except Exception as error:
            return outcomes.unanswered(error)

    @classmethod
    def needs_customer(cls, token: str) -> bool:
        return bool(saved_cards.TOKEN.fullmatch(token))

    @classmethod
    def minimum(cls, currency: str) -> int:
        return cls.unit(currency)

    @classmethod
    def unit(cls, currency: str) -> int:
        return UNITS.smallest(currency)

    def _send(self, call: Call) -> Outcome:
        if call.kind is Kind.AUTHORIZE:
            reply = self._payments.payments(self._authorization(call), call.key).message
            return replace(
                objects.authorization(call, reply, multicapture=self._multicapture), method=read_method(reply)
            )
        if call.kind is Kind.PAYOUT:
            return objects.payout(self._transfers.transfer_funds(self._transfer(call), call.idempotency_key).message)
        # Adyen receives every modification, valid or not, and gives its verdict by webhook.
        return Outcome(result=Result.PENDING, reference=self._modify(call).message["pspReference"])

    def _authorization(self, call: Call) -> Json:
        request: Json = {
            "merchantAccount": self._merchant_account,
            "reference": call.key,
            "amount": _amount(call.amount, call.currency),
            "paymentMethod": {"type": "scheme", "storedPaymentMethodId": call.token},
            "shopperInteraction": "ContAuth",
            "recurringProcessingModel": "CardOnFile" if call.cardholder_present else "UnscheduledCardOnFile",
            "returnUrl": self._return_url,
            "metadata": {
                "capture": "automatic" if call.capture else "manual",
                "createdAt": call.created_at.astimezone(UTC).isoformat(),
            },
        }
        if call.customer:
            request["shopperReference"] = call.customer
        if call.capture:
            request["captureDelayHours"] = 0  # Whatever the account's own default is.
        else:
            request["additionalData"] = {"manualCapture": "true", "authorisationType": "PreAuth"}
        return request

    def _modify(self, call: Call) -> Any:
        api, payment = self._modifications, call.payment_reference
        request: Json = {"merchantAccount": self._merchant_account, "reference": call.key}
        if call.kind is Kind.CANCEL and payment.startswith(UNNAMED):
            request["paymentReference"] = payment.removeprefix(UNNAMED)
            return api.cancel_authorised_payment(request, call.key)
        if call.kind is Kind.CANCEL:
            return api.cancel_authorised_payment_by_psp_reference(request, payment, call.key)
        if call.kind is Kind.INCREMENT:
            request["amount"] = _amount(call.authorized_before + call.amount, call.currency)
            return api.update_authorised_amount(request, payment, call.key)
        request["amount"] = _amount(call.amount, call.currency)
        if call.kind is Kind.CAPTURE:
            return api.capture_authorised_payment(request, payment, call.key)
        return api.refund_captured_payment(request, payment, call.key)

    def _transfer(self, call: Call) -> Json:
        request = {
            "balanceAccountId": self._balance_account,
            "reference": call.key,
            "amount": _amount(call.amount, call.currency),
        }
        if objects.is_transfer_instrument(call.payout_account):  # It works if the merchant is the platform itself.
            instrument = {"transferInstrumentId": call.payout_account}
            return request | {"category": "bank", "priority": "regular", "counterparty": instrument}
        return request | {"category": "internal", "counterparty": {"balanceAccountId": call.payout_account}}

    def _find(self, call: Call) -> Json | None:
        filters = {
            "balanceAccountId": self._balance_account,
            "reference": call.key,
            "createdSince": objects.query_time(call.created_at - CLOCK_SKEW),
            "createdUntil": objects.query_time(call.created_at + TRANSFER_SEARCH_SPAN),
        }
        found = self._transfers.get_all_transfers(query_parameters=filters).message.get("data", [])
        ours = (transfer for transfer in found if transfer.get("reference") == call.key)
        return next((transfer for transfer in ours if not objects.lacked_funds(transfer)), None)  # Of any earlier key.


def _unmarked(request: Json) -> Json:
    """For a payment that has no record here, so that its webhook raises no alarm."""
    return {name: value for name, value in request.items() if name != "metadata"}


def _amount(amount: int, currency: str) -> Json:
    return {"value": UNITS.to_provider(amount, currency), "currency": currency}


def _inconclusive(error: AdyenError) -> Outcome:
    if not error.status_code:
        return outcomes.unanswered(error)
    return outcomes.inconclusive(error.status_code, error.headers, error.error_code)


def _refusal(call: Call, error: AdyenError) -> Outcome | None:
    """Adyen's own verdict on this request. Had the key moved money, that reply would have come instead."""
    if error.status_code not in (400, 422, 500) or not error.error_code:
        return None
    number = str(error.error_code)
    if number in KEY_STORE_ERRORS or error.headers.get("transient-error") == "true":
        return None
    if number.partition("_")[0] == "905" or error.message.get("errorType") == "configuration":
        # Adyen does not keep this answer, so a repeat would charge the buyer on the day that the account is changed.
        return Outcome(result=Result.FAILED_FOR_GOOD, code=UNSUPPORTED, detail=number)
    if error.status_code == 500:
        return None
    if any(field.get("name", "").startswith("counterparty") for field in error.message.get("invalidFields") or []):
        code = "invalid_account"
    else:
        code = VALIDATION_CODES.get(number, "refused")
    hint = f". {objects.WRONG_ACCOUNT}" if objects.is_transfer_instrument(call.payout_account) else ""
    return Outcome(result=Result.FAILED_FOR_GOOD, code=code, detail=number + hint)
