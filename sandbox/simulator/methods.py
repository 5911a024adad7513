"""What the card networks know of a test card and its payments. All of it is derived, so none is stored."""

import hashlib

from sandbox.simulator.records import Change, Payment
from sandbox.simulator.tokens import behaviour_of
from sandbox.simulator.wire import Json

EXPIRY_MONTH, EXPIRY_YEAR = 3, 2037


def digits(count: int, *names: str) -> str:
    return str(int.from_bytes(hashlib.sha256(":".join(names).encode()).digest()))[-count:]


def card_of(token: str) -> str:
    """Tokens that end in the same `~NAME` are one card. Any other token is a card of its own."""
    return token.rpartition("~")[2]


def last4(token: str) -> str:
    return digits(4, card_of(token))


def fingerprint(provider: str, token: str) -> str:
    return provider[0].upper() + digits(15, provider, card_of(token))


def acquirer_reference(change: Change) -> str:
    return digits(23, change.id)


def stripe_method(token: str) -> Json:
    card = {"brand": "visa", "last4": last4(token), "exp_month": EXPIRY_MONTH, "exp_year": EXPIRY_YEAR}
    card["fingerprint"] = fingerprint("stripe", token)
    return {"id": token, "object": "payment_method", "type": "card", "card": card}


def stripe_charge_details(payment: Payment) -> Json:
    authenticated = {"result": "authenticated", "electronic_commerce_indicator": "05"}
    return stripe_method(payment.token)["card"] | {
        "authorization_code": digits(6, payment.id),
        "network_transaction_id": digits(15, "network", payment.id),
        "three_d_secure": authenticated if behaviour_of(payment.token).needs_action else None,
    }


def stripe_refund_destination(refund: Change) -> Json:
    card = {"type": "refund", "reference_type": "acquirer_reference_number", "reference_status": "pending"}
    if refund.status == "succeeded":
        card |= {"reference_status": "available", "reference": acquirer_reference(refund)}
    return {"type": "card", "card": card}


def adyen_additional_data(payment: Payment) -> dict[str, str]:
    data = {
        "paymentMethod": "visa",
        "cardSummary": last4(payment.token),
        "expiryDate": f"{EXPIRY_MONTH:02}/{EXPIRY_YEAR}",
        "alias": fingerprint("adyen", payment.token),
    }
    if payment.decline:
        return data
    data |= {"authCode": digits(6, payment.id), "networkTxReference": digits(15, "network", payment.id)}
    if behaviour_of(payment.token).needs_action:
        data |= {"threeDOffered": "true", "threeDAuthenticated": "true", "eci": "05"}
    return data
