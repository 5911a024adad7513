"""Carries paid credits at the money that they were sold for, lot by lot.

A spend books only credits. Its value is booked here, afterwards and under the spend's own day: every hour,
before a report or a close, and whenever anything else moves the wallet's credits.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from django.db import connection, transaction
from django.db.models import F, Q

from core import clock
from core.locks import lock
from core.models import Subledger
from ledger import calendar
from ledger.chart import Account, Code
from ledger.services import Move, Posting, post, post_all
from wallets.models import Lot, Purchase

WALLETS_TOGETHER = 200  # Their spends wait meanwhile.
SUFFIX = "_value"  # A posting's kind is that of the credits' own posting, and this.
EARNING_KINDS = ("spend", "item_refund")


def worth(purchase: Purchase, credits: int) -> int:
    """What is gone is rounded down, so the last credit takes what is left of the price."""
    return purchase.amount - purchase.amount * (purchase.credits - credits) // purchase.credits


def book_sale(purchase: Purchase) -> None:
    kind, cause, currency, moves = _posting("purchase", purchase, purchase.amount)
    post(kind, cause, currency, *moves)


def follow(kind: str, subledger: int) -> None:
    """Values a change to a wallet's lots, after the spends that came before it. The caller holds the subledger."""
    _revalue(kind, [subledger])


def catch_up() -> int:
    """Values every spend that has committed. Returns how many wallets had one."""
    behind = Lot.objects.filter(valued__gt=0).filter(valued__gt=F("remaining"))
    subledgers = list(behind.order_by("subledger").values_list("subledger", flat=True).distinct())
    for start in range(0, len(subledgers), WALLETS_TOGETHER):
        batch = subledgers[start : start + WALLETS_TOGETHER]
        with transaction.atomic():
            lock(*Subledger.objects.filter(pk__in=batch))
            _revalue("spend", batch)
    return len(subledgers)


def _take_spends(subledgers: Sequence[int]) -> list[tuple[int, int, datetime]]:
    """What spends took from each paid lot on each day, since the last call. Within a subledger, entry IDs only rise."""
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
               SELECT lot.id, sum(lots[i][2])::bigint, max(posted_at)
               FROM new JOIN wallets_spend s ON (s.subledger, s.id) = (new.subledger, cause)
               CROSS JOIN generate_subscripts(lots, 1) AS i
               JOIN wallets_lot lot ON (lot.subledger, lot.id) = (s.subledger, lots[i][1])
               WHERE (kind, account) = ('spend', 'paid') AND lot.paid AND lot.subledger = ANY (%(wallets)s)
               GROUP BY lot.subledger, lot.id, date_trunc('day', posted_at, %(zone)s) ORDER BY 3""",
            {"wallets": list(subledgers), "zone": calendar.zone().key},
        )
        return cursor.fetchall()


def _revalue(kind: str, subledgers: Sequence[int]) -> None:
    spends = _take_spends(subledgers)
    paid_lots = Lot.objects.filter(subledger__in=subledgers, paid=True)
    changed = (Q(valued__gt=0) | Q(has_credits=True)) & ~Q(valued=F("remaining"))  # The first two have indexes.
    lots = paid_lots.filter(Q(pk__in={lot_id for lot_id, _, _ in spends}) | changed).in_bulk()
    purchases = Purchase.objects.filter(subledger__in=subledgers).in_bulk({lot.origin for lot in lots.values()})

    def carry(kind: str, lot: Lot, credits: int) -> Posting:
        purchase = purchases[lot.origin]
        change = worth(purchase, credits) - worth(purchase, lot.valued)
        lot.valued = credits
        return _posting(kind, purchase, change)

    for _, same_day in groupby(spends, lambda spend: calendar.day_of(spend[2])):
        taken = [(lots[lot_id], credits, at) for lot_id, credits, at in same_day]
        post_all([carry("spend", lot, lot.valued - credits) for lot, credits, _ in taken], at=taken[-1][2])
    post_all([carry(kind, lot, lot.remaining) for lot in lots.values()], clock.now())
    paid_lots.bulk_update(lots.values(), ["valued"])


def _posting(kind: str, purchase: Purchase, change: int) -> Posting:
    other = Account(purchase.subledger, Code.CREDIT_REVENUE if kind in EARNING_KINDS else Code.CREDIT_SALES)
    move = Move(other, Account(purchase.subledger, Code.DEFERRED_REVENUE), abs(change))
    return Posting(kind + SUFFIX, purchase.id, purchase.currency, [move if change > 0 else move.reversed()])
