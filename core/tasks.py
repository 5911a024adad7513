from datetime import datetime, timedelta

from core import clock
from core.api import idempotency
from core.events import deliveries, outbox, sender
from core.invariants import BrokenInvariant, run_checks
from core.jobs import job
from core.models import FailedJobItem

PRUNED_TOGETHER = 5000
FAILED_ITEMS_KEPT = timedelta(days=7)


def _next_relay() -> datetime | None:
    return clock.now() if outbox.unnumbered().exists() else deliveries.next_due()


@job(every=timedelta(seconds=2), next_due=_next_relay)
def relay_events() -> int:
    count = 0
    while True:
        count += (numbered := outbox.relay())
        sender.enqueue_endpoints()
        if numbered < outbox.RELAY_BATCH:
            return count


@job(every=timedelta(days=1))
def prune() -> int:
    count, _ = FailedJobItem.objects.filter(failed_at__lt=clock.now() - FAILED_ITEMS_KEPT).delete()
    while pruned := outbox.prune_events(PRUNED_TOGETHER) + idempotency.prune_replies(PRUNED_TOGETHER):
        count += pruned
    return count


@job(every=timedelta(days=1))
def audit() -> int:
    results = run_checks()
    if broken := {statement: offenders for statement, offenders in results.items() if offenders}:
        raise BrokenInvariant(broken)
    return len(results)
