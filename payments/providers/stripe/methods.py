"""Where Stripe puts what it knows of a payment's method."""

from payments.providers.methods import Method, dig, method_of

SAME_NAMES = ("brand", "last4", "exp_month", "exp_year", "fingerprint", "authorization_code", "network_transaction_id")


def read_method(holder: object) -> Method | None:
    """Reads a PaymentMethod, or a charge's `payment_method_details`. Each has its details under its type's name."""
    details = dig(holder, dig(holder, "type"))
    return method_of(
        **{name: dig(details, name) for name in SAME_NAMES},
        type=dig(holder, "type"),
        wallet=dig(details, "wallet", "type"),
        authentication=dig(details, "three_d_secure", "result"),
        eci=dig(details, "three_d_secure", "electronic_commerce_indicator"),
    )


def read_refund_reference(refund: object) -> Method | None:
    """It comes some days after the refund, with `refund.updated`."""
    destination = dig(refund, "destination_details")
    return method_of(acquirer_reference=dig(destination, dig(destination, "type"), "reference"))
