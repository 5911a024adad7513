"""Amounts are integers in a currency's ISO 4217 minor unit. Game credits are one more currency."""

from decimal import Decimal

import iso4217

CREDITS = "credits"
# Twelve digits is the most that a card network carries, and leaves sums far inside a bigint.
MAX_AMOUNT = 10**12 - 1

EXPONENTS: dict[str, int] = {
    currency.code: currency.exponent for currency in iso4217.Currency if currency.exponent is not None
}


def to_major(amount: int, currency: str) -> Decimal:
    return Decimal(amount).scaleb(0 if currency == CREDITS else -EXPONENTS[currency])


def display(amount: int, currency: str) -> str:
    return f"{to_major(amount, currency):,} {currency}"
