from collections.abc import Iterable
from datetime import datetime

from django.db.models import Max, OuterRef, Q, Subquery, Sum

from core import clock
from core.money import CREDITS
from ledger.chart import Code
from ledger.models import Entry, Period
from ledger.reporting import AsOf, Between, Money, ReportRow, link, report
from ledger.selectors import books_snapshot
from ledger.statements import linked, roll_forward
from wallets import valuation
from wallets.models import Wallet

HOLDINGS = {
    "paid": [Code.PAID],
    "free": [Code.FREE],
    "set_aside": [Code.PARKED],
    "total": [Code.PAID, Code.FREE, Code.PARKED],
    "debt": [Code.OWED],
    "paid_value": [Code.DEFERRED_REVENUE],
}
COLUMNS = {
    "purchase": "sold",
    "grant": "granted",
    "item_refund": "item_refunds",
    "spend": "spent",
    "spent_bonus": "spent",
    "expiry": "expired",
    "refund_parked": "card_refunds",
    "card_refund": "card_refunds",
    "refund_failed": "card_refunds",
    "chargeback": "chargebacks",
    "chargeback_reversed": "chargebacks",
    "debt_repaid": "chargebacks",
}


class LiabilityRow(ReportRow):
    holding: str
    currency: str
    opening: Money = 0
    sold: Money = 0
    granted: Money = 0
    item_refunds: Money = 0
    spent: Money = 0
    expired: Money = 0
    card_refunds: Money = 0
    chargebacks: Money = 0
    other: Money = 0
    closing: Money = 0


def _column_of(account: str, kind: str) -> str:
    is_bonus = (account, kind) == (Code.FREE, "purchase")
    return "granted" if is_bonus else COLUMNS.get(kind.removesuffix(valuation.SUFFIX), "other")


@report
def wallet_liability(query: Between) -> Iterable[LiabilityRow]:
    """The credits owed to players, from opening to closing, and the paid ones at the money they were sold for."""
    if not (query.before and Period.objects.filter(ends_at__gte=query.before).exists()):
        valuation.catch_up()
    rows = []
    with books_snapshot():
        for holding, accounts in HOLDINGS.items():
            for (_, currency), figures in roll_forward(query, _column_of, party="", account__in=accounts).items():
                cells = linked(figures, query, "account-statement", account=",".join(accounts), currency=currency)
                rows.append(LiabilityRow(holding, currency, **cells))
    return rows


class WalletDebtRow(ReportRow):
    since: datetime
    days: int
    player: str
    currency: str
    debt: Money


@report
def wallet_debts(query: AsOf) -> Iterable[WalletDebtRow]:
    """What players owe after chargebacks, oldest first."""
    before = query.before or clock.now()
    # A debt's entries share their cause, the purchase that was charged back.
    debts = (
        Entry.objects.filter(account=Code.OWED, posted_at__lt=before, **query.in_currency)
        .values("subledger", "cause")
        .annotate(debt=-Sum("amount"), since=Max("posted_at", filter=Q(amount__lt=0)))
        .filter(debt__gt=0)
        .annotate(player=Subquery(Wallet.objects.filter(subledger=OuterRef("subledger")).values("player")))
    )
    rows: dict[str, WalletDebtRow] = {}
    for player, since, debt in debts.order_by("since", "player").values_list("player", "since", "debt"):
        links = {"debt": link("entries", owner=f"player:{player}", account=Code.OWED, to=query.as_of)}
        rows.setdefault(player, WalletDebtRow(since, (before - since).days, player, CREDITS, 0, links=links))
        rows[player].debt += int(debt)
    return rows.values()
