from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import Min

from core import clock
from core.jobs import claim_due, each, earliest, job
from wallets import lots, selectors, valuation
from wallets.models import Lot, Spend, Wallet

# Less than the time for which events are kept, so that a waiting spend always has one in the feed.
REMINDER_GAP = timedelta(days=14)
HANDLED_TOGETHER = 10_000


def _next_expiry() -> datetime | None:
    return Lot.objects.filter(has_credits=True).aggregate(at=Min("expires_at"))["at"]


@job(every=timedelta(minutes=1), next_due=_next_expiry)
def expire_lots() -> int:
    subledgers = list(lots.lapsed().order_by("expires_at").values_list("subledger", flat=True)[:HANDLED_TOGETHER])
    return each(Wallet.objects.filter(subledger__in=subledgers), selectors.book_lapsed)


@job(every=timedelta(minutes=1), next_due=earliest(Spend, "remind_at"))
def remind_of_spends() -> int:
    """Tells the inventory service again of each spend that it has not reported on."""
    count = 0
    while True:
        with transaction.atomic(), connection.cursor() as cursor:
            ids = claim_due(Spend.objects.all(), "remind_at", lease=REMINDER_GAP, limit=HANDLED_TOGETHER)
            cursor.execute(
                """INSERT INTO core_event (subledger, type, merchant, created_at, data)
                   SELECT subledger, 'spend.undelivered', '', %s,
                       jsonb_build_object('id', spend.id, 'player', player, 'item', item, 'price', price)
                   FROM wallets_spend spend JOIN wallets_wallet USING (subledger) WHERE spend.id = ANY (%s)""",
                [clock.now(), ids],
            )
        count += len(ids)
        if len(ids) < HANDLED_TOGETHER:
            return count


@job(every=timedelta(hours=1))
def value_spends() -> int:
    return valuation.catch_up()
