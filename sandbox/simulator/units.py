"""Each provider's decimals. The adapters keep a table of their own, so that one checks the other."""

from core.money import EXPONENTS

_OWN_EXPONENTS = {
    "stripe": {"ISK": 2, "MGA": 0, "UGX": 2},
    "adyen": {"CLP": 2, "CVE": 0, "IDR": 0, "ISK": 2},
}


def _exponent(provider: str, currency: str) -> int:
    return _OWN_EXPONENTS[provider].get(currency, EXPONENTS[currency])


def to_wire(provider: str, amount: int, currency: str) -> int:
    return amount * 10 ** _exponent(provider, currency) // 10 ** EXPONENTS[currency]


def from_wire(provider: str, value: int, currency: str) -> int | None:
    """None for an unknown currency, or for a fraction of its minor unit."""
    if currency not in EXPONENTS:
        return None
    amount, rest = divmod(value * 10 ** EXPONENTS[currency], 10 ** _exponent(provider, currency))
    return None if rest else amount


def round_down(provider: str, amount: int, currency: str) -> int:
    return amount - amount % 10 ** max(0, EXPONENTS[currency] - _exponent(provider, currency))
