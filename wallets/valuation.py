"""Carries paid credits at the money that they were sold for, lot by lot.

A spend books only credits. Its value is booked here, afterwards and under the spend's own day: every hour,
before a report or a close, and whenever anything else moves the wallet's paid credits.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from django.db import connection
from django.db.models import F, Q

from core import clock
from core.db.transaction import Transaction, locking
from core.models import Subledger
from ledger import calendar
from ledger.chart import Account, Code
from ledger.services import Move, Posting, post, post_all
from wallets.models import Lot, Purchase

WALLETS_TOGETHER = 200  # Their spends wait meanwhile.
SUFFIX = "_value"  # A posting's kind is that of the credits' own posting, and this.
EARNING_KINDS = ("spend", "item_refund", "spent_bonus")


class LotChange(NamedTuple):
    """Credits that went into a paid lot, or out of it, other than by a spend."""

    kind: str
    lot_id: int
    credits: int


def worth(purchase: Purchase, credits: int) -> int:
    """What is gone is rounded down, so the last credit takes what is left of the price."""
    return purchase.amount - purchase.amount * (purchase.credits - credits) // purchase.credits


def book_sale(tx: Transaction, purchase: Purchase) -> None:
    kind, cause, currency, moves = _posting("purchase", purchase, purchase.amount)
    post(tx, kind, cause, currency, *moves)


def value_changes(tx: Transaction, subledger: int, changes: Sequence[LotChange]) -> None:
    """Values stored changes, after the spends that came before them."""
    _revalue(tx, [subledger], changes)


def catch_up() -> int:
    """Values every spend that has committed. Returns how many wallets had one."""
    behind = Lot.objects.filter(valued__gt=0).filter(valued__gt=F("remaining"))
    subledgers = list(behind.order_by("subledger").values_list("subledger", flat=True).distinct())
    for start in range(0, len(subledgers), WALLETS_TOGETHER):
        batch = subledgers[start : start + WALLETS_TOGETHER]
        with locking(*(Subledger(number, "") for number in batch)) as tx:
            _revalue(tx, batch)
    return len(subledgers)


def _take_spends(subledgers: Sequence[int]) -> list[tuple[int, int, datetime]]:
    """What spends of paid credits took from each lot on each day, since the last call.

    Within a subledger, entry IDs only rise. The lots are not joined here: with a spend across a thousand of them,
    a plan made on old statistics would compare each with all the others.
    """
    with connection.cursor() as cursor:
        cursor.execute(
            """WITH new AS (
                   SELECT e.* FROM unnest(%(wallets)s::bigint[]) AS wallet (subledger)
                   LEFT JOIN wallets_valuation v ON v.subledger = wallet.subledger AND v.subledger = ANY (%(wallets)s)
                   JOIN ledger_entry e ON e.subledger = wallet.subledger AND e.id > coalesce(last_entry, 0)
               ), marked AS (
                   INSERT INTO wallets_valuation (subledger, last_entry) SELECT subledger, max(id) FROM new GROUP BY 1
                   ON CONFLICT (subledger) DO UPDATE SET last_entry = excluded.last_entry
               )
               SELECT lot_id, sum(credits)::bigint, max(posted_at)
               FROM new JOIN wallets_spend s ON (s.subledger, s.id) = (new.subledger, cause)
               CROSS JOIN unnest(lots[:][1:1], lots[:][2:2]) AS taken (lot_id, credits)
               WHERE (kind, account) = ('spend', 'paid') AND s.subledger = ANY (%(wallets)s)
               GROUP BY s.subledger, lot_id, date_trunc('day', posted_at, %(zone)s) ORDER BY 3""",
            {"wallets": list(subledgers), "zone": calendar.zone().key},
        )
        return cursor.fetchall()


def _revalue(tx: Transaction, subledgers: Sequence[int], changes: Sequence[LotChange] = ()) -> None:
    spends = _take_spends(subledgers)
    paid_lots = Lot.objects.filter(subledger__in=subledgers, paid=True)
    ids = {lot_id for lot_id, _, _ in spends} | {change.lot_id for change in changes}
    lots = {
        lot.id: lot
        for lot in tx.select(paid_lots.filter(Q(pk__in=ids) | Q(valued__gt=0) & Q(valued__gt=F("remaining"))))
    }
    purchases = Purchase.objects.filter(subledger__in=subledgers).in_bulk({lot.origin for lot in lots.values()})

    def carry(kind: str, lot: Lot, credits: int) -> Posting:
        purchase = purchases[lot.origin]
        change = worth(purchase, credits) - worth(purchase, lot.valued)
        lot.valued = credits
        return _posting(kind, purchase, change)

    of_paid_lots = [spend for spend in spends if spend[0] in lots]
    for _, same_day in groupby(of_paid_lots, lambda spend: calendar.day_of(spend[2])):
        taken = [(lots[lot_id], credits, at) for lot_id, credits, at in same_day]
        post_all(tx, [carry("spend", lot, lot.valued - credits) for lot, credits, _ in taken], at=taken[-1][2])
    postings = [carry(kind, lots[lot_id], lots[lot_id].valued + credits) for kind, lot_id, credits in changes]
    postings += [carry("spend", lot, lot.remaining) for lot in lots.values() if lot.valued != lot.remaining]
    post_all(tx, postings, clock.now())


def _posting(kind: str, purchase: Purchase, change: int) -> Posting:
    other = Account(purchase.subledger, Code.CREDIT_REVENUE if kind in EARNING_KINDS else Code.CREDIT_SALES)
    move = Move(other, Account(purchase.subledger, Code.DEFERRED_REVENUE), abs(change))
    return Posting(kind + SUFFIX, purchase.id, purchase.currency, [move if change > 0 else move.reversed()])
