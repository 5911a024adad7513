from typing import NamedTuple

from payments.providers.base import Outcome
from payments.providers.outcomes import declined


class RefusalReason(NamedTuple):
    text: str
    code: str
    retry: bool = False


_BY_NUMBER = {
    "4": RefusalReason("Acquirer Error", "try_again_later", retry=True),
    "9": RefusalReason("Issuer Unavailable", "try_again_later", retry=True),
    "21": RefusalReason("Not Submitted", "try_again_later", retry=True),
    "12": RefusalReason("Not enough balance", "insufficient_funds", retry=True),
    "28": RefusalReason("Withdrawal amount exceeded", "limit_exceeded", retry=True),
    "29": RefusalReason("Withdrawal count exceeded", "limit_exceeded", retry=True),
    "5": RefusalReason("Blocked Card", "lost_or_stolen"),
    "25": RefusalReason("Restricted Card", "lost_or_stolen"),
    "14": RefusalReason("Acquirer Fraud", "fraud"),
    "20": RefusalReason("FRAUD", "fraud"),
    "22": RefusalReason("FRAUD-CANCELLED", "fraud"),
    "31": RefusalReason("Issuer Suspected Fraud", "fraud"),
    "8": RefusalReason("Invalid Card Number", "invalid_card"),
    "10": RefusalReason("Not supported", "invalid_card"),
    "24": RefusalReason("CVC Declined", "invalid_card"),
    "32": RefusalReason("AVS Declined", "invalid_card"),
    "26": RefusalReason("Revocation Of Auth", "revoked"),
    "50": RefusalReason("Token Revoked", "revoked"),
    "3": RefusalReason("Referral", "declined"),
    "23": RefusalReason("Transaction Not Permitted", "declined"),
    "46": RefusalReason("Transaction blocked by Adyen to prevent excessive retry fees", "declined"),
    "6": RefusalReason("Expired Card", "expired_card"),
    "11": RefusalReason("3D Not Authenticated", "authentication_required"),
    "38": RefusalReason("Authentication required", "authentication_required"),
    "42": RefusalReason("3DS Authentication Error", "authentication_required"),
}
_BY_TEXT = {refusal.text.lower(): refusal for refusal in _BY_NUMBER.values()}
_OTHER = RefusalReason("Refused", "declined", retry=True)


def decline(*, number: str = "", text: str, additional_data: dict[str, str], reference: str) -> Outcome:
    """A reply numbers its reason; a webhook only spells it out."""
    refusal = _BY_NUMBER.get(number) or _BY_TEXT.get(text.lower(), _OTHER)
    advice = additional_data.get("merchantAdviceCode", "")[:2]  # An explanation may follow the digits.
    return declined(code=refusal.code, retry=refusal.retry, advice=advice, detail=text, reference=reference)
