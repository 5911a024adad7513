"""Where Adyen puts what it knows of a payment's method. The account's settings decide which fields it sends."""

from payments.providers.methods import Method, dig, method_of

NAMES = {
    "last4": "cardSummary",
    "fingerprint": "alias",
    "authorization_code": "authCode",
    "network_transaction_id": "networkTxReference",
    "acquirer_reference": "arn",
    "eci": "eci",
}
BRANDS = {"mc": "mastercard", "cup": "unionpay"}  # As Stripe spells them.
CARDS = ("visa", "mc", "amex", "cup", "diners", "discover", "jcb", "maestro", "cartebancaire", "bcmc", "scheme")


def read_method(message: object) -> Method | None:
    """Reads the reply to a payment, or a webhook's item."""
    data, named = dig(message, "additionalData"), dig(message, "paymentMethod")
    name = dig(named, "brand") or dig(named, "type") or named or dig(data, "paymentMethod")
    brand, _, wallet = name.partition("_") if isinstance(name, str) else ("", "", "")  # Such as `visa_applepay`.
    is_card = brand in CARDS or dig(named, "type") == "scheme" or bool(dig(data, "cardSummary"))
    month, _, year = str(dig(data, "expiryDate")).partition("/")
    return method_of(
        **{ours: dig(data, theirs) for ours, theirs in NAMES.items()},
        type="card" if is_card else name,
        brand=BRANDS.get(brand, brand) if is_card and brand != "scheme" else None,
        wallet=wallet.replace("pay", "_pay") if is_card and wallet.endswith("pay") else None,
        exp_month=month,
        exp_year=year,
        authentication=_authentication(data),
    )


def _authentication(data: object) -> str | None:
    if dig(data, "threeDAuthenticated") == "true":
        return "authenticated"
    return "not_authenticated" if dig(data, "threeDOffered") == "true" else None
