from collections.abc import Iterable
from datetime import datetime

from django.db.models import Min, OuterRef, Subquery, Sum

from core import clock
from core.money import CREDITS
from ledger.chart import Code
from ledger.models import Entry, Period
from ledger.reporting import Between, Money, Query, Row, link, report
from ledger.selectors import books_snapshot
from ledger.statements import linked, roll_forward
from wallets import valuation
from wallets.models import Lot, Wallet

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
    "expiry": "expired",
    "refund_parked": "card_refunds",
    "card_refund": "card_refunds",
    "refund_failed": "card_refunds",
    "chargeback": "chargebacks",
    "chargeback_reversed": "chargebacks",
    "debt_repaid": "chargebacks",
}


class LiabilityRow(Row):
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


class WalletDebtRow(Row):
    since: datetime
    days: int
    player: str
    currency: str
    debt: Money


@report
def wallet_debts(query: Query) -> Iterable[WalletDebtRow]:
    """What players owe today after chargebacks, oldest first."""
    if query.currency not in ("", CREDITS):
        return
    own = {"subledger": OuterRef("subledger")}
    claims = Entry.objects.filter(**own, cause=OuterRef("origin"), account=Code.OWED, amount__lt=0).order_by("-id")
    debts = (
        Lot.objects.filter(debt__gt=0)
        .annotate(player=Subquery(Wallet.objects.filter(**own).values("player")))
        .values_list("player")
        .annotate(since=Min(Subquery(claims.values("posted_at")[:1])), owed=Sum("debt"))
    )
    now = clock.now()
    for player, since, debt in debts.order_by("since", "player").iterator():
        behind = link("entries", owner=f"player:{player}", account=Code.OWED)
        yield WalletDebtRow(since, (now - since).days, player, CREDITS, debt, links={"debt": behind})
