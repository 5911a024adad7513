from typing import NamedTuple

from payments.providers.base import Outcome
from payments.providers.outcomes import declined


class Refusal(NamedTuple):
    text: str
    code: str
    retry: bool = False


_BY_NUMBER = {
    "4": Refusal("Acquirer Error", "try_again_later", retry=True),
    "9": Refusal("Issuer Unavailable", "try_again_later", retry=True),
    "21": Refusal("Not Submitted", "try_again_later", retry=True),
    "12": Refusal("Not enough balance", "insufficient_funds", retry=True),
    "28": Refusal("Withdrawal amount exceeded", "limit_exceeded", retry=True),
    "29": Refusal("Withdrawal count exceeded", "limit_exceeded", retry=True),
    "5": Refusal("Blocked Card", "lost_or_stolen"),
    "25": Refusal("Restricted Card", "lost_or_stolen"),
    "14": Refusal("Acquirer Fraud", "fraud"),
    "20": Refusal("FRAUD", "fraud"),
    "22": Refusal("FRAUD-CANCELLED", "fraud"),
    "31": Refusal("Issuer Suspected Fraud", "fraud"),
    "8": Refusal("Invalid Card Number", "invalid_card"),
    "10": Refusal("Not supported", "invalid_card"),
    "24": Refusal("CVC Declined", "invalid_card"),
    "32": Refusal("AVS Declined", "invalid_card"),
    "26": Refusal("Revocation Of Auth", "revoked"),
    "50": Refusal("Token Revoked", "revoked"),
    "3": Refusal("Referral", "declined"),
    "23": Refusal("Transaction Not Permitted", "declined"),
    "46": Refusal("Transaction blocked by Adyen to prevent excessive retry fees", "declined"),
    "6": Refusal("Expired Card", "expired_card"),
    "11": Refusal("3D Not Authenticated", "authentication_required"),
    "38": Refusal("Authentication required", "authentication_required"),
    "42": Refusal("3DS Authentication Error", "authentication_required"),
}
_BY_TEXT = {refusal.text.lower(): refusal for refusal in _BY_NUMBER.values()}
_OTHER = Refusal("Refused", "declined", retry=True)


def decline(*, number: str = "", text: str, additional_data: dict[str, str], reference: str) -> Outcome:
    """A reply numbers its reason; a webhook only spells it out."""
    refusal = _BY_NUMBER.get(number) or _BY_TEXT.get(text.lower(), _OTHER)
    advice = additional_data.get("merchantAdviceCode", "")[:2]  # An explanation may follow the digits.
    return declined(code=refusal.code, retry=refusal.retry, advice=advice, detail=text, reference=reference)
