"""Compares a Stripe account with what the installation needs of it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import stripe

from payments.providers.accounts import Check, Needs, Verdict
from payments.providers.base import Feature
from payments.providers.stripe import objects
from payments.providers.stripe.events import SUBSCRIBED
from payments.providers.stripe.report_runs import pays_out_manually
from payments.providers.stripe.reports import PAYOUT_RECONCILIATION, RUNS
from payments.providers.stripe.webhooks import API_VERSION, is_our_release

ok, note, problem = (partial(Check, verdict) for verdict in (Verdict.OK, Verdict.NOTE, Verdict.PROBLEM))


class AccountReader:
    def __init__(self, api: Any, needs: Needs, *, is_live: bool, missing_features: tuple[Feature, ...]) -> None:
        self._api, self._needs, self._is_live, self._missing_features = api, needs, is_live, missing_features
        self._is_manual = True

    def checks(self) -> Iterator[Check]:
        parts: dict[str, Callable[[], Iterator[Check]]] = {
            "the account": self._account,
            "saved cards": self._saved_cards,
            "the balance": self._currencies,
            "the webhook endpoints": self._webhooks,
            "reports": self._reports,
            "connected accounts": self._merchants,
        }
        for subject, read in parts.items():
            try:
                yield from read()
            except stripe.AuthenticationError:
                yield problem("Stripe refuses STRIPE_API_KEY. Set it to a current secret or restricted key.")
                return
            except stripe.PermissionError:
                yield problem(f"STRIPE_API_KEY may not read {subject}. Give the key that permission.")
            except Exception as error:
                status = getattr(error, "http_status", None)
                yield problem(f"Could not read {subject}: {f'HTTP {status}' if status else type(error).__name__}.")
        for feature in Feature:
            setting = f"STRIPE_{feature.upper()}"
            if feature in self._missing_features:
                yield ok(f"Holds do not ask for {feature}. If Stripe has turned that on, set {setting}=true.")
            else:
                yield note(f"{setting} is true. Only a hold shows whether the account has it, as in --rehearse.")

    def _account(self) -> Iterator[Check]:
        account = self._api.accounts.retrieve_current().to_dict()
        yield ok(f"The key is a {'live' if self._is_live else 'test'} key of {account['id']}.")
        if not account.get("charges_enabled"):
            yield (problem if self._is_live else note)("The account cannot take live payments. Finish its activation.")
        self._is_manual = pays_out_manually(account)
        if self._is_manual:
            yield ok("Payouts to your bank are manual, so the balance stays for merchants' payouts.")
        elif self._needs.payout_accounts:
            yield note(
                "Payouts to your bank are automatic, and drain the balance that merchants are paid from, so their"
                " payouts may wait. Make the schedule manual, or keep a minimum balance."
            )
        else:
            yield ok("Payouts to your bank are automatic, and no merchant is paid through Stripe.")

    def _saved_cards(self) -> Iterator[Check]:
        self._api.customers.list({"limit": 1})
        self._api.payment_methods.list({"limit": 1, "type": "card"})
        yield ok("The key can read saved cards, which a booking checks.")

    def _currencies(self) -> Iterator[Check]:
        held, needs = objects.currencies(self._api.balance.retrieve().to_dict()), self._needs
        for currency in sorted({*needs.currencies, *needs.payout_currencies}):
            if currency in held:
                yield ok(f"The account has a balance in {currency}, so it can pay that out.")
                continue
            yield (problem if currency in needs.payout_currencies else note)(
                f"The account cannot pay out {currency}: it has a balance only in {', '.join(held)}."
                f" Add {currency} as a settlement currency, or pay merchants through another provider."
            )

    def _webhooks(self) -> Iterator[Check]:
        listed = (each.to_dict() for each in self._api.webhook_endpoints.list({"limit": 100}).auto_paging_iter())
        # One that belongs to a Connect application hears only of connected accounts.
        ours = [each for each in listed if self._needs.is_our_webhook(each["url"]) and not each.get("application")]
        enabled = [endpoint for endpoint in ours if endpoint["status"] == "enabled"]
        if not enabled:
            yield problem(
                f"The webhook endpoint {ours[0]['url']} is disabled. Enable it."
                if ours
                else f"No webhook endpoint has the path {self._needs.webhook_path} on a host in ALLOWED_HOSTS."
                f" Make one with API version {API_VERSION}."
            )
            return
        for endpoint in enabled:
            if is_our_release(version := endpoint.get("api_version") or "the account's default"):
                yield ok(f"Webhooks go to {endpoint['url']}, in API version {version}.")
            else:
                yield problem(
                    f"The API version of the webhook endpoint {endpoint['url']} is {version}."
                    f" It cannot be changed, so replace the endpoint by one with {API_VERSION}."
                )
        events = {event for endpoint in enabled for event in endpoint["enabled_events"]}
        missing = [] if "*" in events else [event for event in SUBSCRIBED if event not in events]
        yield problem(f"Add these webhook events: {', '.join(missing)}.") if missing else ok("It sends every event.")

    def _reports(self) -> Iterator[Check]:
        for report_type in RUNS:
            if self._is_manual and report_type == PAYOUT_RECONCILIATION:
                continue
            try:
                self._api.reporting.report_types.retrieve(report_type)
                yield ok(f"The report {report_type} is offered.")
            except stripe.InvalidRequestError:
                yield problem(f"Stripe does not offer the report {report_type} to this key.")

    def _merchants(self) -> Iterator[Check]:
        paid, accounts = 0, self._needs.payout_accounts
        states = {account: self._transfers_to(account) for account in set(accounts.values())}
        for merchant, account in accounts.items():
            if states[account] == "active":
                paid += 1
            else:
                yield problem(f"The merchant {merchant} cannot be paid: transfers to {account} are {states[account]}.")
        if paid:
            yield ok(f"Merchants whose connected account takes transfers: {paid:,}.")

    def _transfers_to(self, account: str) -> str:
        try:
            capabilities = self._api.accounts.retrieve(account).to_dict().get("capabilities") or {}
        except (stripe.InvalidRequestError, stripe.PermissionError):
            return "impossible, since this key finds no such connected account"
        return capabilities.get("transfers", "not requested")
