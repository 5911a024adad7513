from typing import Any

from payments.providers.base import Outcome
from payments.providers.outcomes import declined
from payments.providers.stripe.methods import read_method

_RETRY_LATER = {
    "insufficient_funds": "insufficient_funds",
    "card_velocity_exceeded": "limit_exceeded",
    "withdrawal_count_limit_exceeded": "limit_exceeded",
    "approve_with_id": "try_again_later",
    "issuer_not_available": "try_again_later",
    "processing_error": "try_again_later",
    "reenter_transaction": "try_again_later",
    "try_again_later": "try_again_later",
}
_FOR_GOOD = {
    "lost_card": "lost_or_stolen",
    "pickup_card": "lost_or_stolen",
    "restricted_card": "lost_or_stolen",
    "stolen_card": "lost_or_stolen",
    "fraudulent": "fraud",
    "highest_risk_level": "fraud",
    "merchant_blacklist": "fraud",
    "card_not_supported": "invalid_card",
    "currency_not_supported": "invalid_card",
    "incorrect_cvc": "invalid_card",
    "incorrect_number": "invalid_card",
    "incorrect_zip": "invalid_card",
    "invalid_account": "invalid_card",
    "new_account_information_available": "invalid_card",
    "revocation_of_all_authorizations": "revoked",
    "revocation_of_authorization": "revoked",
    "stop_payment_order": "revoked",
    "call_issuer": "declined",
    "transaction_not_allowed": "declined",
    "expired_card": "expired_card",
    "authentication_required": "authentication_required",
    "payment_intent_authentication_failure": "authentication_required",
}


def decline(error: dict[str, Any], reference: str) -> Outcome:
    """Reads a card error, or an intent's `last_payment_error`, which has the same shape."""
    reason = error.get("decline_code") or error.get("code") or ""
    retry, network_advice = reason not in _FOR_GOOD, error.get("network_advice_code")
    if error.get("advice_code") in ("do_not_try_again", "confirm_card_data"):
        retry, network_advice = False, None
    elif error.get("advice_code") == "try_again_later":
        retry = True
    code = _FOR_GOOD.get(reason) or _RETRY_LATER.get(reason, "declined")
    method = read_method(error.get("payment_method"))
    return declined(code=code, retry=retry, advice=network_advice, detail=reason, reference=reference, method=method)
