"""What a provider tells of a payment's method. None of it moves money, so a bad value is dropped and never raised."""

import re

from msgspec import Struct

SHAPES = {"last4": r"[0-9]{4}", "exp_month": r"0?[1-9]|1[0-2]", "exp_year": r"2[0-9]{3}"}
ANY_SHAPE = r"[\x21-\x7e]([\x20-\x7e]{0,98}[\x21-\x7e])?"
NUMBERS = ("exp_month", "exp_year")


class Method(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each field is left out unless the provider gave it."""

    type: str = ""
    brand: str = ""
    last4: str = ""
    exp_month: int = 0
    exp_year: int = 0
    wallet: str = ""
    fingerprint: str = ""  # The same for every token of one card at one provider.
    authorization_code: str = ""
    network_transaction_id: str = ""
    acquirer_reference: str = ""
    authentication: str = ""  # The result of 3-D Secure, in Stripe's words.
    eci: str = ""

    def __str__(self) -> str:
        name = " ".join(filter(None, [(self.brand or self.type).capitalize(), self.last4 and f"ending {self.last4}"]))
        expiry = self.exp_month and self.exp_year and f"expires {self.exp_month:02}/{self.exp_year}"
        return ", ".join(part for part in (name, expiry, self.wallet.replace("_", " ").title()) if part)


def method_of(**given: object) -> Method | None:
    sound = {
        name: int(value) if name in NUMBERS else str(value)
        for name, value in given.items()
        if isinstance(value, str | int) and not isinstance(value, bool)
        if re.fullmatch(SHAPES.get(name, ANY_SHAPE), str(value)) and value not in ("N/A", "null")
    }
    return Method(**sound) if sound else None  # type: ignore[arg-type]


def dig(value: object, *path: object) -> object:
    """What lies at that path in a provider's JSON, whatever shape it has."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) and isinstance(name, str) else None
    return value
