from datetime import datetime, timedelta
from uuid import UUID

from celery import shared_task
from django.conf import settings
from django.db.models import DateTimeField, Min, QuerySet
from django.db.models.expressions import RawSQL

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id
from core.jobs import claim_due, due_batches, each_together, enqueue_on_commit, handle_due, job
from ledger import calendar
from payments.models import Operation, ProviderPause
from payments.operations.rate_limits import BACKGROUND_SHARE
from schedules import card_checks, reports, services, times
from schedules.models import Charge, MonthEnd, Plan
from schedules.recalculate import editing, finish
from schedules.state import PlanState

SCAN_EVERY = timedelta(minutes=1)
QUEUE_LEASE = timedelta(minutes=2)  # After this, the scan takes a queued charge's message to be lost.
OUTAGE = timedelta(minutes=15)
# Worked out from the charge alone, so that the scan joins nothing.
_CHECK_IN = RawSQL("due_at + coalesce(days_before_check_in, 0) * interval '1 day'", [], DateTimeField())


def _lined_up() -> dict[str, QuerySet[Charge]]:
    paused = set(ProviderPause.objects.values_list("provider", flat=True))
    return {name: Charge.objects.filter(provider=name) for name in settings.PROVIDERS if name not in paused}


def _next_charge() -> datetime | None:
    earliest_times = (charges.aggregate(at=Min("run_at"))["at"] for charges in _lined_up().values())
    return min(filter(None, earliest_times), default=None)


def _room(provider: str) -> int:
    """What the provider's rate cap lets through before the next scan, less the calls that have no answer yet.

    So in an outage most charges stay unsent, and none of those can outlive its key and need a person.
    """
    capacity = int(settings.PROVIDER_CALLS_PER_SECOND[provider] * BACKGROUND_SHARE * SCAN_EVERY.total_seconds())
    unanswered = [Operation.Status.QUEUED, Operation.Status.UNKNOWN]
    waiting = Operation.objects.filter(run_at__isnull=False, provider=provider, status__in=unanswered, attention="")
    return capacity - waiting.filter(failure_code="")[:capacity].count()


@job(every=SCAN_EVERY, next_due=_next_charge)
def scan_charges() -> int:
    """Queues the charges that are due, nearest check-in first, and again those whose message was lost."""
    count = 0
    for provider, charges in _lined_up().items():
        ids = claim_due(
            charges, "run_at", lease=QUEUE_LEASE, limit=_room(provider), order=_CHECK_IN, status=Charge.Status.QUEUED
        )
        enqueue_on_commit(collect_charges, ids)
        count += len(ids)
    return count


@shared_task(name="collect_charges")
def collect_charges(charge_ids: list[str]) -> None:
    each_together([UUID(id_) for id_ in charge_ids], _collect)


def _collect(tx: Transaction, charge_id: UUID) -> None:
    charge = tx.get(Charge, charge_id)
    if charge.status == Charge.Status.QUEUED:
        finish(PlanState.load(tx, tx.get(Plan, charge.plan_id)))  # This starts the plan's next charge if it is due.


def _reviewable() -> QuerySet[Plan]:
    """While its provider is paused a guest may be unable to save a new card, so the deadline waits."""
    return Plan.objects.exclude(provider__in=ProviderPause.objects.values("provider"))


@job(every=SCAN_EVERY, next_due=lambda: _reviewable().aggregate(at=Min("review_at"))["at"])
def review_plans() -> int:
    """Sends reminders, and cancels the plans whose deadline for a new card has passed."""
    return sum(each_together(ids, _review) for ids in due_batches(_reviewable(), "review_at"))


def _review(tx: Transaction, plan_id: UUID) -> None:
    plan = tx.get(Plan, plan_id)
    now = clock.now()
    with editing(tx, plan) as state:
        if plan.deadline_at and now - plan.deadline_at > OUTAGE and not state.running:
            # We were down, so the guest may not have been able to bring a card. They get that time back.
            plan.deadline_at = now + min(now - plan.deadline_at, timedelta(days=1))
            state.add_event("deadline_extended")
        if plan.deadline_at and plan.deadline_at <= now and state.is_staying_by(plan.deadline_at):
            plan.deadline_at = None  # It was extended into the stay, so the amount stays owed.
        for charge in state.to_remind:
            if charge.due_at <= now + times.REMINDER_LEAD:
                charge.reminded = True
                state.add_event("charge_upcoming", charge, audience="guest")
    if plan.deadline_at and plan.deadline_at <= now and not state.running:
        services.cancel(tx, plan, derived_id(plan.subledger, plan.id, "deadline"), asked_by="deadline", reason="unpaid")


@job(every=SCAN_EVERY, next_due=lambda: _reviewable().aggregate(at=Min("card_check_at"))["at"])
def check_cards() -> int:
    """Asks about the cards that were accepted while their provider did not answer."""
    return handle_due(_reviewable(), "card_check_at", card_checks.check_later)


def _next_month_end() -> datetime:
    is_kept = MonthEnd.objects.filter(month=calendar.last_month()).exists()
    return calendar.start_of(calendar.month_after(calendar.today())) if is_kept else clock.now()


@job(every=SCAN_EVERY, next_due=_next_month_end)
def keep_month_end() -> int:
    return int(reports.keep_month_end(calendar.last_month()))
