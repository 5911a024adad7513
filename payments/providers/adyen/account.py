"""Reads an Adyen account through each of its APIs, and says what does not suit the settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from functools import partial
from typing import Any

import requests
from Adyen import AdyenError
from Adyen.services.balancePlatform.account_holders_api import AccountHoldersApi
from Adyen.services.balancePlatform.balance_accounts_api import BalanceAccountsApi
from Adyen.services.checkout.payments_api import PaymentsApi
from Adyen.services.management.account_merchant_level_api import AccountMerchantLevelApi
from Adyen.services.management.my_api_credential_api import MyAPICredentialApi
from Adyen.services.management.webhooks_company_level_api import WebhooksCompanyLevelApi
from Adyen.services.management.webhooks_merchant_level_api import WebhooksMerchantLevelApi
from Adyen.services.transfers.transfers_api import TransfersApi

from core import clock
from core.money import display
from payments.providers.accounts import Check, Needs, Verdict
from payments.providers.adyen import accounting, events, objects
from payments.providers.adyen.client import connect
from payments.providers.adyen.objects import UNITS, Json
from payments.providers.outcomes import READ_TIMEOUT_SECONDS, UNREADABLE
from payments.providers.reports.downloads import NoSuchReport, download
from payments.providers.reports.lines import BadReport

ok, note, problem = (partial(Check, verdict) for verdict in (Verdict.OK, Verdict.NOTE, Verdict.PROBLEM))

NEEDED_EVENTS = {"AUTHORISATION", *events.MODIFICATIONS, *events.REVERSALS, *events.ENDINGS, *events.DISPUTE_STEPS}
PAYMENT_IN_DISPUTES = "includeOriginalReferenceForChargebackReversed"
METHOD_DETAILS = ("addAcquirerResult", "includeAliasInfo", "includeARN")
CHECKOUT_CURE = "Check ADYEN_CHECKOUT_URL and ADYEN_MERCHANT_ACCOUNT. ADYEN_API_KEY needs the Checkout webservice role."
MANAGEMENT_CURE = "ADYEN_MANAGEMENT_API_KEY needs the Management API roles Account read and Webhooks read."
TRANSFERS_CURE = (
    "Check ADYEN_BALANCE_ACCOUNT. ADYEN_TRANSFERS_API_KEY must be a balance platform credential's, with the "
    "TransferService Webservice Initiate and Retrieve roles."
)


@dataclass(frozen=True)
class Access:
    url: str
    api_key: str = field(repr=False)

    def __call__(self, api_class: type) -> Any:
        return connect(api_class, self.url, self.api_key, READ_TIMEOUT_SECONDS)


@dataclass(frozen=True, kw_only=True)
class AccountReader:
    merchant_account: str
    balance_account: str
    multicapture: bool
    webhook_users: Sequence[str]
    checkout: Access
    management: Access
    transfers: Access
    reports: Access  # Each of these two has its folder's URL.
    balance_reports: Access

    def check(self, needs: Needs) -> Iterator[Check]:
        yield from _attempt("the Checkout API", CHECKOUT_CURE, self._currencies(needs))
        if self.management.url:
            yield from _attempt("the merchant account", MANAGEMENT_CURE, self._merchant(needs))
        else:
            yield problem("Set ADYEN_MANAGEMENT_URL, without which the account and its webhooks cannot be read.")
        if self.multicapture:
            yield note("ADYEN_MULTICAPTURE is on. No API shows whether Adyen has turned on multiple partial captures.")
        yield from _reports("ADYEN_REPORTS", self.reports, "settlement_detail_report_batch_1.csv", "settlement")
        if self.balance_account:
            yield from _attempt("the balance platform", TRANSFERS_CURE, self._payouts(needs))
            name = accounting.name_for(clock.now().date())
            yield from _reports("ADYEN_BALANCE_REPORTS", self.balance_reports, name, "accounting")
        elif needs.payout_accounts:
            yield problem("Merchants are paid through Adyen, so set ADYEN_BALANCE_ACCOUNT.")

    def _currencies(self, needs: Needs) -> Iterator[Check]:
        api = self.checkout(PaymentsApi)
        for currency in needs.currencies or [""]:
            amount = {"amount": {"value": 10_000, "currency": currency}} if currency else {}
            reply = api.payment_methods({"merchantAccount": self.merchant_account, **amount}).message
            cards = f"cards in {currency}" if currency else "cards"
            if any(method["type"] == "scheme" for method in reply.get("paymentMethods", [])):
                yield ok(f"The account takes {cards}.")
            else:
                yield problem(f"The account takes no {cards}. Add them under Payment methods in the Customer Area.")

    def _merchant(self, needs: Needs) -> Iterator[Check]:
        merchant = self.management(AccountMerchantLevelApi).get_merchant_account(self.merchant_account).message
        if merchant["status"].lower() != "active":
            yield problem(f"The merchant account is {merchant['status']}, and takes no payments until it is active.")
        if delay := merchant.get("captureDelay"):
            yield ok(f"The capture delay is {delay}. Any will do, since each payment states its own.")
        yield from self._roles()
        hooks = _pages(partial(self.management(WebhooksMerchantLevelApi).list_all_webhooks, self.merchant_account))
        if not (ours := [hook for hook in hooks if _is_ours(hook, needs)]):
            hooks = _pages(partial(self.management(WebhooksCompanyLevelApi).list_all_webhooks, merchant["companyId"]))
            ours = [hook for hook in hooks if _is_ours(hook, needs) and self._is_included(hook)]
        if ours:
            yield from self._webhook(ours[0])
        else:
            yield problem(f"No active standard webhook goes to {needs.webhook_path} at one of ALLOWED_HOSTS. Add one.")

    def _roles(self) -> Iterator[Check]:
        try:
            me = Access(self.management.url, self.checkout.api_key)(MyAPICredentialApi).get_api_credential_details()
        except AdyenError:  # Only a credential with some Management role may read its own roles.
            yield note("ADYEN_API_KEY may not read its own roles. Make sure that it has API dispute management.")
            return
        if not any("dispute" in role.lower() for role in me.message["roles"]):
            yield problem("ADYEN_API_KEY lacks the role API dispute management, so no dispute can be answered.")

    def _is_included(self, hook: Json) -> bool:
        is_listed = self.merchant_account in hook.get("filterMerchantAccounts", [])
        rule = hook.get("filterMerchantAccountType", "")
        return {"includeAccounts": is_listed, "excludeAccounts": not is_listed}.get(rule, True)

    def _webhook(self, hook: Json) -> Iterator[Check]:
        settings = hook.get("additionalSettings", {})
        properties, left_out = settings.get("properties", {}), NEEDED_EVENTS & {*settings.get("excludeEventCodes", [])}
        has_login = hook.get("hasPassword") and hook.get("username") in self.webhook_users
        faults = {
            "does not use JSON. Change its method.": hook["communicationFormat"] != "json",
            "has no login from ADYEN_WEBHOOK_LOGINS. Give it Basic authentication.": not has_login,
            "is not signed. Generate an HMAC key, and add it to ADYEN_HMAC_KEYS.": not hook.get("hmacKeyCheckValue"),
            "is failing. Troubleshoot it in the Customer Area.": hook.get("hasError"),
            f"leaves out {', '.join(sorted(left_out))}. Select each under Events.": left_out,
        }
        found = [problem(f"The webhook to {hook['url']} {fault}") for fault, is_found in faults.items() if is_found]
        yield from found or [ok(f"The webhook to {hook['url']} is signed, and leaves out no event that is needed.")]
        if off := [name for name in (PAYMENT_IN_DISPUTES, *METHOD_DETAILS) if not properties.get(name)]:
            yield note(f"Turn on the webhook's additional settings {', '.join(off)}, which help with disputes.")

    def _payouts(self, needs: Needs) -> Iterator[Check]:
        now = clock.now().astimezone(UTC)
        span = {"createdSince": objects.query_time(now - timedelta(days=1)), "createdUntil": objects.query_time(now)}
        self.transfers(TransfersApi).get_all_transfers(
            query_parameters={"balanceAccountId": self.balance_account, **span}
        )
        account, capabilities = self._balance_account(self.balance_account)
        if lack := _lack(account, capabilities, "sendToBalanceAccount"):
            yield problem(f"The platform's balance account {lack}, so it can pay no merchant. Ask Adyen for it.")
        funds = {balance["currency"]: balance["available"] for balance in account.get("balances", [])}
        for currency in needs.payout_currencies:
            if (available := funds.get(currency, 0)) > 0:
                yield ok(f"The balance account has {display(UNITS.to_iso(available, currency), currency)} to pay out.")
            elif currency in funds:
                yield note(f"The balance account has no {currency} now. Payouts wait for it, so keep sweeps off it.")
            else:
                yield problem(f"The balance account holds no {currency}, in which merchants have funds to be paid out.")
        own = [each["id"] for each in capabilities.get("sendToTransferInstrument", {}).get("transferInstruments", [])]
        for merchant, target in needs.payout_accounts.items():
            if not objects.is_transfer_instrument(target):
                cure = f"Check that {target} is a balance account of this platform."
                yield from _attempt(f"the payout account of {merchant}", cure, self._payee(merchant, target))
            elif target not in own:
                yield problem(f"The payout account of {merchant} is {target}. {objects.WRONG_ACCOUNT}")
        yield note("No API shows the balance platform's webhooks. Subscribe to its transfer and report webhooks.")

    def _payee(self, merchant: str, target: str) -> Iterator[Check]:
        if lack := _lack(*self._balance_account(target), "receiveFromBalanceAccount"):
            yield problem(f"The balance account of {merchant} {lack}. Finish its verification at Adyen.")

    def _balance_account(self, account_id: str) -> tuple[Json, Json]:
        """With its holder's capabilities."""
        access = Access(self.transfers.url.replace("/btl/v4", "/bcl/v2"), self.transfers.api_key)
        account = access(BalanceAccountsApi).get_balance_account(account_id).message
        holder = access(AccountHoldersApi).get_account_holder(account["accountHolderId"]).message
        return account, holder.get("capabilities", {})


def _attempt(subject: str, cure: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except AdyenError as error:
        is_refusal = error.status_code in range(400, 429)
        answer = f"Adyen answers HTTP {error.status_code} {error.error_code or ''}".strip()
        yield problem(f"Cannot read {subject}: {answer}. {cure if is_refusal else 'Try again later.'}")
    except (requests.RequestException, *UNREADABLE) as error:
        yield problem(f"Cannot read {subject}: no usable answer came ({type(error).__name__}). Check the URL.")


def _reports(prefix: str, access: Access, name: str, kind: str) -> Iterator[Check]:
    if not access.url:
        yield note(f"{prefix}_URL is not set, so each {kind} report has to be uploaded.")
        return
    try:
        next(download(f"{access.url}/{name}", {"X-API-Key": access.api_key}), None)
    except NoSuchReport:
        yield ok(f"{prefix}_API_KEY is not refused. Have Adyen generate the {kind} report automatically.")
    except (BadReport, requests.RequestException) as error:
        cause = error if isinstance(error, BadReport) else type(error).__name__
        yield problem(f"Cannot fetch the {kind} report: {cause}. {prefix}_API_KEY needs the Report Download role.")
    else:
        yield ok(f"The {kind} report can be fetched.")


def _pages(ask: Callable[..., Any]) -> Iterator[Json]:
    number = total = 1
    while number <= total:
        page = ask(query_parameters={"pageSize": "100", "pageNumber": str(number)}).message
        yield from page.get("data", [])
        number, total = number + 1, page.get("pagesTotal", 0)


def _is_ours(hook: Json, needs: Needs) -> bool:
    return hook["type"] == "standard" and hook["active"] and needs.is_our_webhook(hook["url"])


def _lack(account: Json, capabilities: Json, needed: str) -> str:
    if (status := account.get("status", "active")) != "active":
        return f"is {status}"
    capability = capabilities.get(needed, {})
    return "" if capability.get("allowed") and capability.get("enabled", True) else f"lacks the capability {needed}"
