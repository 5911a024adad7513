"""Whether Stripe can charge a card more than once. One that is attached to no customer is spent by its first use."""

from typing import Any

import stripe

from payments.providers.base import UNANSWERED, CardCheck
from payments.providers.methods import dig

ID_PREFIXES = ("pm_", "card_", "src_")


def check(api: Any, token: str, customer: str) -> CardCheck:
    try:
        method = customer and _find(api.customers.payment_methods, customer, token)
        if not method:
            if not (method := _find(api.payment_methods, token)):
                return CardCheck(field="token", problem="Stripe has no such payment method")
            if customer or method.get("customer"):
                return CardCheck(field="customer", problem="Stripe has not attached the card to this customer")
    except stripe.PermissionError:
        return CardCheck()  # A restricted key will never say. `check_providers` tells of that.
    except stripe.StripeError:
        return UNANSWERED
    return CardCheck() if method.get("type") == "card" else CardCheck(field="token", problem="It is not a card")


def _find(service: Any, *ids: str) -> dict[str, Any] | None:
    try:
        return service.retrieve(*ids).to_dict()
    except ValueError:  # The SDK puts no such text as `..` in a path.
        return None
    except stripe.StripeError as error:
        if error.http_status in (400, 404) and dig(error.json_body, "error", "type") == "invalid_request_error":
            return None
        raise
