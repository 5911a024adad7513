"""Whether an account at a provider suits this installation's settings and records."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings

from core import clock
from ledger.chart import Code
from ledger.models import Balance
from payments.models import Merchant, Operation, Payment
from payments.providers.accounts import Check, Needs, Verdict
from payments.providers.base import Feature, Kind, Provider

RECENT_PAYMENTS = 10_000


def needs_of(provider: str) -> Needs:
    merchants = list(Merchant.objects.order_by("id"))
    paid = [merchant for merchant in merchants if merchant.payout_provider == provider and merchant.payout_account]
    recent = Payment.objects.order_by("-created_at").values_list("provider", "currency", "authorized")
    charged = {currency for name, currency, amount in recent[:RECENT_PAYMENTS] if name == provider and amount}
    routed = {currency for merchant in merchants for currency, name in merchant.providers.items() if name == provider}
    funds = Balance.objects.filter(subledger__in=[merchant.subledger.id for merchant in paid], account=Code.AVAILABLE)
    return Needs(
        webhook_path=f"/v1/provider-webhooks/{provider}",
        hosts=settings.ALLOWED_HOSTS,
        currencies=sorted(charged | routed),
        payout_currencies=sorted(set(funds.filter(balance__gt=0).values_list("currency", flat=True))),
        payout_accounts={merchant.id: merchant.payout_account for merchant in paid},
    )


def check(provider: Provider, needs: Needs) -> Iterator[Check]:
    yield from provider.check_account(needs)
    # No call reads an account's features, but the latest hold has tried them.
    recent = Operation.objects.filter(provider=provider.name, created_at__gt=clock.now() - timedelta(days=7))
    holds = recent.filter(kind=Kind.AUTHORIZE.value, call__isnull=False).exclude(call__has_key="capture")
    latest = holds.order_by("-created_at").values_list("call", flat=True).first()
    claimed = [f"{provider.name}_{feature}".upper() for feature in Feature if feature not in provider.missing_features]
    if claimed and latest and latest.get("refusals"):
        yield Check(
            Verdict.PROBLEM,
            f"The latest hold was refused for a feature that the account lacks. Unset {' or '.join(claimed)}.",
        )
