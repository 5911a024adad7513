"""What Adyen's APIs show of the account itself."""

from sandbox.simulator import reports, tokens, units
from sandbox.simulator.adyen.objects import MODIFICATIONS
from sandbox.simulator.wire import Endpoint, Json, Reply, Request, Wire

COMPANY = "Quittance"
SETTINGS = ("addAcquirerResult", "includeAliasInfo", "includeARN", "includeOriginalReferenceForChargebackReversed")
EVENTS = ("AUTHORISATION", *MODIFICATIONS.values(), "CAPTURE_FAILED", "REFUND_FAILED", "CHARGEBACK", "EXPIRE")
AMPLE_FUNDS = 10**10


class AccountPages:
    def __init__(self, wire: Wire) -> None:
        self._wire, self._books, self._settings = wire, wire.books, wire.settings

    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        return [
            ("GET", "/management/v3/me", self.credential),
            ("GET", "/management/v3/merchants/{id}", self.merchant),
            ("GET", "/management/v3/merchants/{id}/webhooks", self.merchant_webhooks),
            ("GET", "/management/v3/companies/{id}/webhooks", self.company_webhooks),
            ("GET", "/bcl/v2/balanceAccounts/{id}", self.balance_account),
            ("GET", "/bcl/v2/accountHolders/{id}", self.account_holder),
        ]

    def credential(self, request: Request) -> Reply:
        roles = ["Checkout webservice role", "API dispute management", "Management API - Account read"]
        names = {"id": "S2-1", "username": f"ws@Company.{COMPANY}", "clientKey": "", "allowedIpAddresses": []}
        return Reply(200, {**names, "roles": roles, "active": True})

    def merchant(self, request: Request) -> Reply:
        if request.id != self._settings["merchant_account"]:
            return _not_found()
        return Reply(200, {"id": request.id, "companyId": COMPANY, "status": "Active", "captureDelay": "immediate"})

    def merchant_webhooks(self, request: Request) -> Reply:
        return Reply(200, {"data": [], "itemsTotal": 0, "pagesTotal": 0})

    def company_webhooks(self, request: Request) -> Reply:
        account = self._books.account("adyen")
        sent = EVENTS if account.webhook_events is None else account.webhook_events
        webhook = {
            "type": "standard",
            "url": self._wire.webhook_url,
            "active": True,
            "communicationFormat": "json",
            "filterMerchantAccountType": "allAccounts",
            "username": self._settings["webhook_logins"][0].partition(":")[0],
            "hasPassword": True,
            "hmacKeyCheckValue": "000000",
            "additionalSettings": {
                "excludeEventCodes": [event for event in EVENTS if event not in sent],
                "properties": dict.fromkeys(SETTINGS, not account.plain),
            },
        }
        return Reply(200, {"data": [webhook], "itemsTotal": 1, "pagesTotal": 1})

    def balance_account(self, request: Request) -> Reply:
        account: Json = {"id": request.id, "accountHolderId": f"AH{request.id}", "status": "active"}
        if request.id == self._settings["balance_account"]:
            used = {movement.currency for movement in self._books.movements.values() if movement.provider == "adyen"}
            currencies = self._books.account("adyen").currencies or sorted({"EUR", *used})
            return Reply(200, account | {"balances": [self._balance(currency) for currency in currencies]})
        return Reply(200, account) if tokens.family(request.id) in tokens.ACCOUNTS else _not_found()

    def account_holder(self, request: Request) -> Reply:
        allowed = {"allowed": tokens.behaviour_of(request.id[2:]).payout_ends != "refused", "enabled": True}
        capabilities: Json = dict.fromkeys(("sendToBalanceAccount", "receiveFromBalanceAccount"), allowed)
        if request.id[2:] == self._settings["balance_account"]:
            capabilities["sendToTransferInstrument"] = {
                **allowed,
                "transferInstruments": [{"id": tokens.OWN_INSTRUMENT}],
            }
        return Reply(200, {"id": request.id, "legalEntityId": f"LE{request.id[2:]}", "capabilities": capabilities})

    def _balance(self, currency: str) -> Json:
        opening = self._books.account("adyen").balance
        funds = AMPLE_FUNDS if opening is None else opening + reports.nets(self._wire)[currency]
        value = units.to_wire("adyen", funds, currency)
        return {"currency": currency, "available": value, "balance": value, "reserved": 0}


def _not_found() -> Reply:
    return Reply(422, {"status": 422, "errorCode": "30_112", "type": "about:blank", "title": "Not found", "detail": ""})
