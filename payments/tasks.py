from datetime import datetime, timedelta

from django.db.models import Min

from core import clock
from core.jobs import claim_due, due_batches, each_together, earliest, enqueue_on_commit, handle_due, job
from payments import services
from payments.merchants import funds, payouts
from payments.models import Merchant, Payment, ProviderEvent
from payments.operations import claims, runner
from payments.operations.queue import LOST_MESSAGE_GRACE
from payments.operations.runner import run_operations, unpaused
from payments.webhooks import inbox

SWEPT_TOGETHER = 1000
EXPIRED_TOGETHER = 20_000


def _next_operation() -> datetime | None:
    return unpaused().aggregate(at=Min("run_at"))["at"]


@job(every=timedelta(seconds=2), next_due=_next_operation)
def sweep_operations() -> int:
    """Repeats or looks up every operation that has no outcome, lost task messages and dead workers included."""
    ids = claim_due(unpaused(), "run_at", lease=LOST_MESSAGE_GRACE, limit=SWEPT_TOGETHER)
    enqueue_on_commit(run_operations, ids)
    return len(ids)


def _next_lapse() -> datetime | None:
    oldest = runner.unsent_checkouts().aggregate(at=Min("created_at"))["at"]
    return oldest and oldest + claims.CARDHOLDER_PATIENCE


@job(every=timedelta(minutes=1), next_due=_next_lapse)
def fail_unsent_checkouts() -> int:
    """The sweeper does the same, but passes over a paused provider."""
    lapsed = runner.unsent_checkouts().filter(created_at__lte=clock.now() - claims.CARDHOLDER_PATIENCE)
    return each_together(list(lapsed.values_list("id", flat=True)[:EXPIRED_TOGETHER]), claims.fail_unsent_checkout)


@job(every=timedelta(seconds=10), next_due=earliest(ProviderEvent, "run_at"))
def sweep_provider_events() -> int:
    return handle_due(ProviderEvent.objects.all(), "run_at", inbox.apply_stored)


@job(every=timedelta(minutes=1), next_due=earliest(Payment, "expires_at"))
def expire_holds() -> int:
    # Not claimed, since that would move the very time at which the hold ends.
    lapsed = Payment.objects.filter(expires_at__lte=clock.now()).order_by("expires_at")
    return each_together(list(lapsed.values_list("id", flat=True)[:EXPIRED_TOGETHER]), services.expire)


@job(every=timedelta(minutes=1), next_due=earliest(Payment, "settle_at"))
def settle_payments() -> int:
    return sum(each_together(ids, funds.settle) for ids in due_batches(Payment.objects.all(), "settle_at"))


@job(every=timedelta(minutes=1), next_due=earliest(Merchant, "next_payout_at"))
def pay_out_merchants() -> int:
    return handle_due(Merchant.objects.all(), "next_payout_at", payouts.pay_out_on_schedule)
