from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Min

from core import clock
from core.db.transaction import Transaction
from core.jobs import due_batches, each, each_together, earliest, job
from wallets import lots, spends, valuation
from wallets.models import Lot, Spend, Wallet

# Less than the time for which events are kept, so that a waiting spend always has one in the feed.
REMINDER_GAP = timedelta(days=14)
HANDLED_TOGETHER = 10_000


def _next_expiry() -> datetime | None:
    return Lot.objects.filter(has_credits=True).aggregate(at=Min("expires_at"))["at"]


@job(every=timedelta(minutes=1), next_due=_next_expiry)
def expire_lots() -> int:
    subledgers = list(lots.lapsed().order_by("expires_at").values_list("subledger", flat=True)[:HANDLED_TOGETHER])
    return each(Wallet.objects.filter(subledger__in=subledgers), lots.expire)


@job(every=timedelta(minutes=1), next_due=earliest(Spend, "remind_at"))
def remind_of_spends() -> int:
    """Tells the inventory service again of each spend that it has not reported on."""
    return sum(each_together(ids, _remind) for ids in due_batches(Spend.objects.all(), "remind_at"))


def _remind(tx: Transaction, spend_id: UUID) -> None:
    spent = tx.get(Spend, spend_id)
    if spent.remind_at:
        spent.remind_at = clock.now() + REMINDER_GAP
        tx.save(spent)
        [wallet] = tx.filter(Wallet, spent.subledger)
        spends.announce(tx, wallet.player, spent, "spend.undelivered")


@job(every=timedelta(hours=1))
def value_spends() -> int:
    return valuation.catch_up()
