"""An example body for each operation that takes one. Sent in this order, they all work in the sandbox."""

from typing import Any

_CARD = {"token": "tok_ok"}
_MONEY = {"amount": 1000, "currency": "EUR"}


def example_bodies(check_in: str) -> dict[str, dict[str, Any]]:
    terms = {
        "booking": "booking-1",
        "merchant": "example",
        "total": 40_000,
        "currency": "EUR",
        "card": _CARD,
        "check_in": check_in,
        "time_zone": "Europe/Berlin",
        "parts": [{"percent": "50", "at": "booking"}, {"percent": "50", "days_before_check_in": 2}],
        "cancellation_policy": [{"days_before_check_in": 7, "refund_percent": "100"}],
    }
    return {
        "create_merchant": {"id": "example", "name": "Example Ltd"},
        "change_merchant": {"fee_bps": 150},
        "create_payment": {
            "merchant": "example",
            "amount": 10_000,
            "currency": "EUR",
            "card": _CARD,
            "capture": "manual",
        },
        "increment_payment": {"amount": 2000},
        "capture_payment": {"amount": 6000},
        "refund_payment": {"amount": 500, "reason": "One item was returned"},
        "cancel_payment": {},
        "send_evidence": {"text": "The guest stayed both nights."},
        "accept_dispute": {},
        "create_payout": {"merchant": "example", **_MONEY},
        "create_transfer": {"from": "example", "to": "shop", **_MONEY},
        "preview_plan": terms,
        "create_plan": terms,
        "change_plan": {"total": 50_000},
        "refund_plan": {"amount": 2000, "reason": "A noisy room"},
        "cancel_plan": {"reason": "The guest asked", "keep": 8000},
        "create_pack": {"id": "handful", "merchant": "example", "credits": 500, "prices": {"EUR": 499, "JPY": 700}},
        "buy_pack": {"pack": "handful", "currency": "EUR", "card": _CARD},
        "grant_credits": {"credits": 50, "reason": "Welcome"},
        "set_item_price": {"price": 80},
        "spend_credits": {"item": "lantern", "expected_price": 80},
        "spend_in_batch": {
            "spends": [{"player": "player-1", "item": "rope", "expected_price": 20, "idempotency_key": "order-2"}]
        },
        "report_delivery": {"result": "delivered"},
        "refund_spend": {"reason": "Bought by mistake"},
        "refund_purchase": {"reason": "The player asked"},
        "freeze_wallet": {"frozen": True, "reason": "A stolen account"},
        "advance_clock": {"advance_to": f"{check_in}T00:00:00Z"},
    }


EXAMPLE_PARAMETERS = {
    "merchant": "example",
    "booking": "booking-1",
    "player": "player-1",
    "pack": "handful",
    "item": "lantern",
}
