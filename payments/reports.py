from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from core.fields import Name, Text
from core.refusals import Invalid
from ledger.chart import Code
from ledger.reporting import Between, CurrencyOrCredits, Money, ReportRow, link, report
from ledger.reports import Kinds
from ledger.selectors import changes
from ledger.statements import EntryRow, linked, roll_forward, statement
from payments.merchants.funds import OWED
from payments.models import Merchant

COLUMNS = {
    "capture": "captures",
    "capture_failed": "captures",
    "refund": "refunds",
    "refund_failed": "refunds",
    "chargeback": "chargebacks",
    "chargeback_reversed": "chargebacks",
    "dispute_fee": "fees",
    "platform_fee": "fees",
    "payout": "payouts",
    "payout_failed": "payouts",
}
SETTLEMENT = "settlement"  # It moves money between the merchant's own accounts, so it is no line of a statement.


def _require_merchant(merchant_id: str) -> None:
    if not Merchant.objects.filter(pk=merchant_id).exists():
        raise Invalid("merchant", "There is no such merchant")


class Merchants(Between, kw_only=True):
    merchant: Text = ""


class MerchantBalanceRow(ReportRow):
    merchant: str
    currency: str
    opening: Money = 0
    captures: Money = 0
    refunds: Money = 0
    chargebacks: Money = 0
    fees: Money = 0
    payouts: Money = 0
    other: Money = 0
    closing: Money = 0


@report
def merchant_balances(query: Merchants) -> Iterable[MerchantBalanceRow]:
    """What each merchant is owed, settled or not, and how it came about. A negative balance is its debt."""
    if query.merchant:
        _require_merchant(query.merchant)
    whose = {"party": query.merchant} if query.merchant else {}
    rolled = roll_forward(query, lambda _, kind: COLUMNS.get(kind, "other"), account__in=OWED, **whose)
    return (
        MerchantBalanceRow(
            merchant, currency, **linked(figures, query, "merchant-statement", merchant=merchant, currency=currency)
        )
        for (merchant, currency), figures in rolled.items()
    )


class OneMerchant(Between, kw_only=True):
    merchant: Name
    currency: Annotated[CurrencyOrCredits, Meta(min_length=1)]
    kind: Kinds = ""


@report
def merchant_statement(query: OneMerchant) -> Iterable[EntryRow]:
    """Each line that changed what a merchant is owed, with the running balance."""
    _require_merchant(query.merchant)
    kinds = {"kind__in": query.kind.split(",")} if query.kind else {}
    lines = statement(query, party=query.merchant, account__in=OWED, **kinds)
    lines.entries = lines.entries.exclude(kind=SETTLEMENT)
    return lines


class ProviderFeesRow(ReportRow):
    provider: str
    currency: str
    fees: Money
    dispute_fees: Money
    total: Money


@report
def provider_fees(query: Between) -> Iterable[ProviderFeesRow]:
    """What each provider charged: the fees in its settlement reports, and the dispute fees that merchants bear."""
    by, span = ("party", "currency"), {"since": query.since, "before": query.before} | query.in_currency
    booked = changes(*by, account=Code.PROVIDER_FEES, **span)
    disputes = changes(*by, account=Code.CLEARING, kind="dispute_fee", **span)
    for provider, currency in sorted({*booked, *disputes}):
        fees, dispute_fees = -booked[provider, currency], disputes[provider, currency]
        about = {"party": provider, "currency": currency, **query.dates}
        links = {
            "fees": link("entries", account=Code.PROVIDER_FEES, **about),
            "dispute_fees": link("entries", account=Code.CLEARING, kind="dispute_fee", **about),
        }
        if fees or dispute_fees:
            yield ProviderFeesRow(provider, currency, fees, dispute_fees, fees + dispute_fees, links=links)
