"""Providers count some currencies in other units than ISO 4217 does."""

from core.money import EXPONENTS


class InexactAmount(ValueError):
    """The amount cannot be written in the other unit, and an adapter never rounds."""


class Units:
    def __init__(self, **exponents: int) -> None:
        self._extra_digits = {currency: exponents[currency] - EXPONENTS[currency] for currency in exponents}

    def smallest(self, currency: str) -> int:
        return 10 ** max(0, -self._extra_digits.get(currency, 0))

    def to_provider(self, amount: int, currency: str) -> int:
        return _shift(amount, self._extra_digits.get(currency, 0))

    def to_iso(self, amount: int, currency: str) -> int:
        return _shift(amount, -self._extra_digits.get(currency.upper(), 0))


def _shift(amount: int, digits: int) -> int:
    if not isinstance(amount, int):
        raise InexactAmount(amount)
    if digits >= 0:
        return amount * 10**digits
    whole, rest = divmod(amount, 10**-digits)
    if rest:
        raise InexactAmount(amount)
    return whole
