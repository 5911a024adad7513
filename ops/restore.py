"""Catching up with the providers after a backup is restored.

A restored plan makes the same keys again, and the providers' reports echo them. So an operation that a report
holds is marked as sent. From there on the usual rules apply: it takes its outcome from the report, and is never
sent again once the provider may have forgotten its key. One that is not here yet is kept as a `LostCall`, in case
its client resends it later.
"""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django_celery_beat.models import PeriodicTask

from core import clock
from core.db.transaction import locking
from core.ids import parse_id, subledger_of
from core.models import EventFeed, Subledger
from payments.models import LostCall, Operation, ProviderPause
from payments.models.payments import authorization_id_of
from payments.operations import outcomes
from payments.providers.base import Kind
from payments.reconciliation import imports, matching, outstanding
from payments.reconciliation.models import Break, Feed, Report, Row, subledger_for
from payments.tasks import pay_out_merchants
from schedules import attempts
from schedules.models import UNPAID, Charge, Plan
from schedules.recalculate import editing

REASON = "Catching up after a restore"
MOST_LOST_ATTEMPTS = 100  # At one charge, between the backup and the restore.


class Progress(NamedTuple):
    recovered: int
    open_breaks: int
    waits_for: str  # Empty once the provider is resumed.


def begin() -> None:
    """Run before any process starts on the restored database."""
    with transaction.atomic():
        for provider in settings.PROVIDERS:
            ProviderPause(provider=provider, reason=REASON, after_restore=True).save()
        # A merchant's funds still include what was paid out since the backup.
        for job in PeriodicTask.objects.filter(name=pay_out_merchants.name):
            job.enabled = False
            job.save()
        _skip_used_event_numbers()
    for operation in Operation.objects.filter(status=Operation.Status.QUEUED).iterator():
        _count_as_sent(operation.id, operation.created_at)


def _skip_used_event_numbers() -> None:
    """Consumers hold cursors and IDs from after the backup, and would pass over new events that reused them."""
    beyond = int(clock.now().timestamp() * 10**6)
    EventFeed.objects.update_or_create(pk=1, defaults={"last_number": beyond})
    with connection.cursor() as cursor:
        cursor.execute("SELECT setval(pg_get_serial_sequence('core_event', 'id'), %s)", [beyond])


def _count_as_sent(operation_id: UUID, earliest: datetime) -> bool:
    with locking(Subledger.of(operation_id)) as tx:
        operation = tx.get(Operation, operation_id)
        if operation.status != Operation.Status.QUEUED:
            return False
        operation.send(earliest)
        tx.save(operation)
        return True


def pauses() -> QuerySet[ProviderPause]:
    return ProviderPause.objects.filter(after_restore=True).order_by("provider")


def catch_up(pause: ProviderPause, *, is_complete: bool) -> Progress:
    """`is_complete` is a person's word that the imported reports hold all that the provider did."""
    provider, subledger = pause.provider, subledger_for(pause.provider).id
    imports.import_ready_reports(provider)
    breaks = Break.within(subledger).filter(status=Break.Status.OPEN)
    rows = Row.within(subledger).filter(id__in=breaks.values("row"), kind__in=[Kind.CAPTURE, Kind.REFUND, Kind.PAYOUT])
    recovered = 0
    while True:  # A plan runs one charge at a time, so each round recovers one part of it.
        marked = sum(_mark_sent(provider, row) for row in rows.order_by("day", "id").iterator())
        recovered += (matched := matching.match_again(provider))
        if not (marked or matched):
            break

    # Adyen's cursor begins with a space while only the reports of its payouts have been asked for.
    are_fetched = Feed.objects.filter(pk=provider, cursor__regex=r"^\S").exists()
    if nameless := rows.filter(kind=Kind.CAPTURE, our_key="", cause=None).count():
        waits_for = f"a report that names the operation, or a person's decision, on {nameless} charges"
    elif not is_complete and Report.within(subledger).filter(status=Report.Status.UNREADABLE).exists():
        waits_for = "a person to replace and dismiss an unreadable report"
    elif is_complete or (are_fetched and outstanding.overdue_before() > pause.created_at):
        waits_for = ""
        pause.delete()
    else:
        waits_for = f"its reports up to {pause.created_at:%Y-%m-%d %H:%M} UTC"
    return Progress(recovered, breaks.count(), waits_for)


def _mark_sent(provider: str, row: Row) -> int:
    queued = Operation.objects.filter(provider=provider, status=Operation.Status.QUEUED)
    # Stripe's rows do not name the operation of a capture, so any that looks alike may be the one.
    could_be = Q(payment=row.cause, kind=row.kind, amount=abs(row.amount), currency=row.currency)
    if key := parse_id(row.our_key):
        queued = queued.filter(subledger=subledger_of(key))
        could_be |= Q(pk=key)
        if not Operation.with_id(key).exists():
            _repeat_attempt(key)
            LostCall.within(subledger_of(key)).get_or_create(
                id=key, subledger=subledger_of(key), defaults={"created_at": _before(row.day)}
            )
    elif row.cause:
        queued = queued.filter(subledger=subledger_of(row.cause))
    return sum(_count_as_sent(operation.id, _before(row.day)) for operation in queued.filter(could_be))


def _before(day: date) -> datetime:
    """A report's day is in the provider's time zone."""
    return datetime.combine(day - timedelta(days=1), time(), UTC)


def _repeat_attempt(key: UUID) -> None:
    """Makes the attempt that had this key, if it was one at a charge that is still to pay."""
    for charge in Charge.within(subledger_of(key)).filter(status__in=[*UNPAID, Charge.Status.IN_PROGRESS]):
        for number in range(charge.attempts + 1, charge.attempts + MOST_LOST_ATTEMPTS):
            if _key(charge, number) == key:
                _start_attempt(charge, number)


def _key(charge: Charge, attempt: int) -> UUID:
    return authorization_id_of(attempts.payment_id(charge, attempt))


def _start_attempt(stale: Charge, number: int) -> None:
    with locking(Subledger.of(stale.plan_id)) as tx:
        plan = tx.get(Plan, stale.plan_id)
        with editing(tx, plan) as state:
            charge = state.charge(stale.id)
            if state.running not in (None, charge) or charge.attempts >= number:
                return
            outdone = state.running and _key(charge, charge.attempts)
            charge.schedule(None)
            charge.attempts = number - 1
            attempts.send(state, charge)  # Even if the card that we know of is barred: another may have come since.
        if outdone:  # A later attempt was made, so this one had failed.
            outcomes.record(tx, tx.get(Operation, outdone), outcomes.failure("superseded"))
