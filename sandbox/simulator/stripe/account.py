"""What Stripe shows of the platform's account, and of the accounts that are connected to it."""

from core.money import EXPONENTS
from sandbox.simulator import reports, tokens, units
from sandbox.simulator.records import BankSchedule
from sandbox.simulator.stripe.objects import API_VERSION
from sandbox.simulator.wire import Reply, Request, Wire

NOT_FOUND = Reply(404, {"error": {"type": "invalid_request_error", "code": "resource_missing", "param": "id"}})


def pays_out_automatically(wire: Wire) -> bool:
    return wire.name in wire.books.journal.table(BankSchedule)


def retrieve_own(wire: Wire, request: Request) -> Reply:
    schedule = {"interval": "daily" if pays_out_automatically(wire) else "manual"}
    return Reply(
        200,
        {
            "id": "acct_platform",
            "object": "account",
            "charges_enabled": True,
            "default_currency": (wire.books.account(wire.name).currencies or ["EUR"])[0].lower(),
            "settings": {"payouts": {"schedule": schedule}},
        },
    )


def retrieve_connected(wire: Wire, request: Request) -> Reply:
    if tokens.family(request.id) not in tokens.ACCOUNTS:
        return Reply(403, {"error": {"type": "invalid_request_error", "code": "account_invalid"}})
    transfers = "inactive" if tokens.behaviour_of(request.id).payout_ends == "refused" else "active"
    return Reply(200, {"id": request.id, "object": "account", "capabilities": {"transfers": transfers}})


def retrieve_balance(wire: Wire, request: Request) -> Reply:
    account, nets = wire.books.account(wire.name), reports.nets(wire)
    available = [
        {"currency": code.lower(), "amount": units.to_wire(wire.name, (account.balance or 0) + nets[code], code)}
        for code in account.currencies or EXPONENTS
    ]
    return Reply(200, {"object": "balance", "livemode": False, "available": available, "pending": []})


def list_webhook_endpoints(wire: Wire, request: Request) -> Reply:
    account = wire.books.account(wire.name)
    endpoint = {
        "id": "we_simulated",
        "object": "webhook_endpoint",
        "url": wire.webhook_url,
        "status": "enabled",
        "application": None,
        "api_version": account.api_version or API_VERSION,
        "enabled_events": ["*"] if account.webhook_events is None else account.webhook_events,
    }
    return Reply(200, {"object": "list", "url": "/v1/webhook_endpoints", "data": [endpoint], "has_more": False})
