"""The things that someone has to watch. Home shows each, and each is a tab of its model's list."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Count, Exists, F, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils.text import slugify
from django_celery_beat.models import PeriodicTask

from core import clock
from core.jobs import JOBS
from core.models import Delivery, Event, FailedJobItem, JobRun
from payments.models import Dispute, Merchant, Operation, Payment, ProviderEvent, ProviderPause
from payments.models.merchants import ProviderName
from payments.models.webhooks import UNAPPLIED
from payments.providers.outcomes import BALANCE_INSUFFICIENT
from payments.reconciliation.models import BankPayout, Break, Report
from schedules.models import LEFT_OWING, WAITING, Charge, Plan
from wallets import spends
from wallets.lots import lapsed

COUNTED_UP_TO = 10_000
LATE = timedelta(minutes=15)
FORGOTTEN = timedelta(hours=6)
DISPUTE_WARNING = timedelta(days=3)  # Long enough for a weekend.


class Reading(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest_age: timedelta


@dataclass(frozen=True)
class Watch:
    title: str
    rows: Callable[[datetime], QuerySet[Any]]  # Given the time. An index has to find them.
    since: str  # The time that a row's age counts from.
    advice: str
    alarming: bool = True  # False for everyday work, which says nothing about the money being right.

    @property
    def name(self) -> str:
        return slugify(self.title).replace("-", "_")

    @property
    def model(self) -> Any:
        return self.rows(clock.now()).model

    def read(self) -> Reading:
        """The count stops at `COUNTED_UP_TO`, so that an incident cannot slow the page that shows it."""
        now = clock.now()
        oldest_first = self.rows(now).order_by(self.since).values(self.since)[:COUNTED_UP_TO]
        found = oldest_first.aggregate(count=Count("*"), oldest=Min(self.since))
        return Reading(found["count"], max(now - (found["oldest"] or now), timedelta()))


def _overdue_charges(now: datetime) -> QuerySet[Charge]:
    # The scan moves `run_at` on as it queues a charge, so a queued one is judged by its own times.
    queued_late = Q(status=Charge.Status.QUEUED, due_at__lt=now - LATE) & ~Q(retry_at__gte=now - LATE)
    return Charge.objects.filter(Q(status__in=WAITING, run_at__lt=now - LATE) | queued_late)


def _stuck_charges(now: datetime) -> QuerySet[Charge]:
    unanswered = Operation.objects.filter(
        run_at__isnull=False, status__in=["queued", "unknown", "pending"], created_at__lt=now - LATE
    )
    return Charge.objects.filter(status=Charge.Status.IN_PROGRESS, subledger__in=unanswered.values("subledger"))


def _undelivered_events(now: datetime) -> QuerySet[Delivery]:
    waiting = Delivery.objects.filter(run_at__isnull=False, delivered_at=None, endpoint__removed=False)
    # A join would let the planner read every event.
    event = Event.objects.filter(subledger=OuterRef("subledger"), pk=OuterRef("event"))
    return waiting.filter(~Q(attempts=[]) | Q(run_at__lt=now - LATE)).annotate(created_at=event.values("created_at"))


def _pending_calls(now: datetime) -> QuerySet[Operation]:
    # A bank may take hours over a refund, and days over a payout.
    quick = Q(kind__in=["authorize", "increment", "capture", "cancel"], first_sent_at__lt=now - timedelta(hours=1))
    slow = Q(kind="refund", first_sent_at__lt=now - timedelta(days=1))
    return Operation.objects.filter(quick | slow, status="pending", attention="")


def _unanswered_disputes(now: datetime) -> QuerySet[Dispute]:
    """Past its deadline, nobody can do anything about one."""
    undecided = Dispute.objects.filter(status__in=["inquiry", "open"], respond_by__gt=now)
    return undecided.filter(evidence_status__in=["none", "sending", "failed"])


def _disconnected() -> list[str]:
    return [name for name in ProviderName.values if name not in settings.PROVIDERS]


def _failing_payouts(now: datetime) -> QuerySet[Operation]:
    """The latest payouts that failed, where the schedule is going to try the same account again."""
    payouts = Operation.objects.filter(kind="payout")
    same = {name: OuterRef(name) for name in ("subledger", "merchant", "currency")}
    return payouts.filter(
        ~Exists(payouts.filter(**same, created_at__gt=OuterRef("created_at"))),
        status="failed",
        payout_account=F("merchant__payout_account"),
        merchant__next_payout_at__isnull=False,
    )


def _jobs_left_paused(now: datetime) -> QuerySet[PeriodicTask]:
    last_start = JobRun.objects.filter(name=OuterRef("name")).values("started_at")
    paused = PeriodicTask.objects.filter(name__in=JOBS, enabled=False)
    return paused.annotate(idle_since=Coalesce(last_start, "date_changed")).filter(idle_since__lt=now - FORGOTTEN)


def _overdue(title: str, rows: Callable[[], QuerySet[Any]], due: str, job: str) -> Watch:
    """Rows that a job should have handled by now."""
    advice = f"Resume or mend the job {job}, and read the error of any failing item."
    return Watch(title, lambda now: rows().filter(**{f"{due}__lt": now - LATE}), due, advice)


EXPIRED_HOLDS = Watch(
    "Holds that expired uncaptured",
    lambda now: Payment.objects.filter(status="expired", authorized__gt=0, created_at__gt=now - timedelta(days=45)),
    "created_at",
    "No money moved, so no report has them. These are the holds of the last 45 days.",
    alarming=False,
)
WATCHES = [
    Watch(
        "Overdue charges", _overdue_charges, "due_at", "Check that beat and a worker run, and no provider is paused."
    ),
    Watch("Stuck charges", _stuck_charges, "due_at", "Open the booking's last attempt, and check with the provider."),
    Watch(
        "Calls turned away",
        lambda now: Operation.objects.filter(
            status="queued", tries__gt=0, failure_code="", created_at__lt=now - timedelta(minutes=1)
        ),
        "created_at",
        "The provider answers 401, 403 or 429. Mend our API key or lower the rate cap, and they go out by themselves.",
    ),
    Watch(
        "Unsent calls",
        lambda now: Operation.objects.filter(status="queued", tries=0, created_at__lt=now - timedelta(minutes=5)),
        "created_at",
        "Resume a paused provider, or end the earlier call of the payment that each waits behind.",
    ),
    Watch(
        "Pending calls",
        _pending_calls,
        "created_at",
        "The provider took each and has given no verdict. Check that its webhooks arrive, or resolve the outcome.",
    ),
    Watch(
        "Unknown outcomes",
        lambda now: Operation.objects.filter(
            run_at__isnull=False, status=Operation.Status.UNKNOWN, first_sent_at__lt=now - timedelta(minutes=1)
        ),
        "first_sent_at",
        "The provider has not answered. Each is asked again by itself, and never charged twice.",
    ),
    Watch(
        "Calls that need a person",
        lambda _: Operation.objects.exclude(attention=""),
        "created_at",
        "Failed refunds, late successes, and outcomes that only the provider's dashboard has.",
    ),
    Watch(
        "Calls with no provider",
        lambda _: Operation.objects.filter(run_at__isnull=False, provider__in=_disconnected()),
        "created_at",
        "Their provider is no longer connected. Set its API key again, or resolve each outcome.",
    ),
    Watch(
        "Charges with no provider",
        lambda _: Charge.objects.filter(run_at__isnull=False, provider__in=_disconnected()),
        "run_at",
        "Their provider is no longer connected. Set its API key again until these bookings have other cards.",
    ),
    Watch(
        "Merchants who cannot be paid",
        lambda _: Merchant.objects.filter(
            Q(payout_account="") | Q(payout_provider__in=_disconnected()), next_payout_at__isnull=False
        ),
        "next_payout_at",
        "Each has scheduled payouts, and no account at a connected provider. Change the account, or end the schedule.",
    ),
    Watch(
        "Payouts waiting for funds",
        lambda now: Operation.objects.filter(
            status="queued", failure_code=BALANCE_INSUFFICIENT, created_at__lt=now - timedelta(days=1)
        ),
        "created_at",
        "Our balance at the provider does not cover them. Add funds there, or make its payouts to our bank manual.",
    ),
    Watch(
        "Failing payouts",
        _failing_payouts,
        "created_at",
        "The money is back with the merchant, whose schedule will try the same account. Mend the cause of each.",
    ),
    _overdue("Overdue payouts", Merchant.objects.all, "next_payout_at", "pay_out_merchants"),
    _overdue("Overdue settlements", Payment.objects.all, "settle_at", "settle_payments"),
    _overdue("Overdue hold expiries", Payment.objects.all, "expires_at", "expire_holds"),
    _overdue("Overdue credit expiries", lapsed, "expires_at", "expire_lots"),
    Watch(
        "Overdue booking reviews",
        lambda now: Plan.objects.filter(review_at__lt=now - LATE),
        "review_at",
        "A reminder or a deadline waits. Resume the booking's provider, or resume or mend the job review_plans.",
    ),
    Watch(
        "Providers left paused",
        lambda now: ProviderPause.objects.filter(created_at__lt=now - FORGOTTEN),
        "created_at",
        "Resume each once its reason is gone. After a restore, the catch_up command does that.",
    ),
    Watch("Jobs left paused", _jobs_left_paused, "idle_since", "None has run for six hours. Resume each."),
    Watch(
        "Unapplied webhooks",
        lambda now: ProviderEvent.objects.filter(status__in=UNAPPLIED).exclude(
            status="received", created_at__gt=now - timedelta(minutes=1)
        ),
        "created_at",
        "Each failed, is not understood or matches no payment. Read its problem, and replay or dismiss it.",
    ),
    Watch(
        "Failing items",
        lambda now: FailedJobItem.objects.filter(failed_at__gt=now - LATE),
        "created_at",
        "A job fails on each, and goes on with the others. Mend the cause in its error, and it is tried again.",
    ),
    Watch(
        "Unsent events",
        lambda now: Event.objects.filter(number=None, created_at__lt=now - timedelta(minutes=1)),
        "created_at",
        "They are not in the feed yet. Check that beat and a worker run.",
    ),
    Watch(
        "Undelivered events",
        _undelivered_events,
        "created_at",
        "An endpoint is refusing them or is switched off. Mend it, switch it on, or remove it.",
    ),
    Watch(
        "Undelivered spends",
        lambda _: spends.undelivered(),
        "created_at",
        "The inventory service has not reported on them. Resend the delivery, or refund the spend.",
    ),
    Watch(
        "Open breaks",
        lambda _: Break.objects.filter(status=Break.Status.OPEN),
        "created_at",
        "The ledger and a provider disagree. Find out why, and adjust, write off or dismiss each.",
    ),
    Watch(
        "Missing reports",
        lambda _: Report.objects.filter(status=Report.Status.MISSING),
        "created_at",
        "Money moved on these days, and no settlement report covers them. Fetch each from the provider, and upload it.",
    ),
    Watch(
        "Unreadable reports",
        lambda _: Report.objects.filter(status=Report.Status.UNREADABLE),
        "created_at",
        "Each was fetched and could not be read. Download it from the provider and upload it, then dismiss this one.",
    ),
    Watch(
        "Stuck uploads",
        lambda now: Report.objects.filter(run_at__isnull=False, created_at__lt=now - timedelta(hours=1)),
        "created_at",
        "No worker has finished these reports in an hour. Look for a failing item, or stop the import.",
    ),
    Watch(
        "Bank payouts in transit",
        lambda _: BankPayout.objects.filter(confirmed_at=None),
        "created_at",
        "Confirm each once the bank statement shows it.",
        alarming=False,
    ),
    EXPIRED_HOLDS,
    Watch(
        "Bookings past due",
        lambda _: Plan.objects.filter(deadline_at__isnull=False, status=Plan.Status.PAST_DUE),
        "deadline_at",
        "Each is cancelled at its deadline unless the guest brings a card.",
        alarming=False,
    ),
    Watch(
        "Bookings left owing",
        lambda _: Plan.objects.filter(LEFT_OWING),
        "created_at",
        "An extra, or a charge during the stay, has failed. Use another card, retry, or waive it.",
        alarming=False,
    ),
    Watch(
        "Dispute deadlines",
        lambda now: _unanswered_disputes(now).filter(respond_by__lte=now + DISPUTE_WARNING),
        "created_at",
        "Each is lost within three days, unless it is answered. Send evidence, or accept it.",
    ),
    Watch(
        "Failed dispute answers",
        lambda now: _unanswered_disputes(now).filter(evidence_status="failed"),
        "created_at",
        "The provider refused each. Read why, mend it, and send it again.",
    ),
    Watch(
        "Open disputes",
        lambda _: Dispute.objects.filter(status__in=["inquiry", "open"]),
        "created_at",
        "Send evidence before the deadline, or accept the dispute.",
        alarming=False,
    ),
    Watch(
        "Holds about to expire",
        lambda now: Payment.objects.filter(status="authorized", expires_at__lt=now + timedelta(days=1)),
        "created_at",
        "What the merchant has not captured within a day is released.",
        alarming=False,
    ),
]
