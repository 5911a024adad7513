"""Whether Adyen has a token, for the shopper whose reference every later charge must give."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from Adyen import AdyenError

from payments.providers.base import UNANSWERED, CardCheck

TOKEN = re.compile("[0-9A-Z]{16}")
SHOPPER_MISSING = "217"


def check(
    recurring: Any, merchant_account: str, token: str, customer: str, authorize_nothing: Callable[[], object]
) -> CardCheck:
    """Only Adyen's own refusal counts against a card, so one that its list lacks is tried for an amount of zero."""
    field = "customer"
    try:
        if customer:
            # The SDK escapes nothing in a query.
            query = {"merchantAccount": quote(merchant_account), "shopperReference": quote(customer, safe="")}
            listed = recurring.get_tokens_for_stored_payment_details(query_parameters=query).message
            if any(method["id"] == token for method in listed.get("storedPaymentMethods", [])):
                return CardCheck()
        field = "token"
        authorize_nothing()
    except AdyenError as error:
        if error.status_code not in (400, 422) or not error.error_code:
            return UNANSWERED
        field = "customer" if str(error.error_code) == SHOPPER_MISSING else field
        return CardCheck(field=field, problem="Adyen has no such token for this shopper reference")
    return CardCheck()
