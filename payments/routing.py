"""Which provider takes a card, and what that provider accepts."""

from functools import cache

from django.conf import settings

from core.fields import Body, Token
from core.money import display
from core.refusals import Invalid
from payments.models import Merchant
from payments.models.merchants import ProviderName
from payments.providers.adyen import AdyenProvider
from payments.providers.base import Provider
from payments.providers.stripe import StripeProvider

ADAPTERS: dict[str, type[Provider]] = {kind.name: kind for kind in (StripeProvider, AdyenProvider)}


class Card(Body):
    """A card that is saved at a provider."""

    token: Token
    customer: Token | None = None
    provider: ProviderName | None = None


@cache
def adapter(name: str) -> Provider:
    return ADAPTERS[name](**settings.PROVIDERS[name])


def route(card: Card, merchant: Merchant, currency: str) -> Provider:
    """Chosen once for a payment: a token means nothing to another provider, so there is no failover."""
    return connected(card.provider or merchant.providers.get(currency, ProviderName.STRIPE), "card.provider")


def connected(name: str, field: str) -> Provider:
    if name not in settings.PROVIDERS:
        raise Invalid(field, f"{name} is not connected")
    return adapter(name)


def check_unit(provider: Provider | type[Provider], amount: int, currency: str, field: str = "amount") -> None:
    if amount % (unit := provider.unit(currency)):
        raise Invalid(field, f"{provider.name} takes only multiples of {unit} ({display(unit, currency)})")


def check_chargeable(provider: Provider, amount: int, currency: str, field: str = "amount") -> None:
    check_unit(provider, amount, currency, field)
    if amount < (minimum := provider.minimum(currency)):
        raise Invalid(field, f"{provider.name} takes no less than {minimum} ({display(minimum, currency)})")
