"""Moves the sandbox's clock from one due time to the next, running beat's own jobs at each."""

import fcntl
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

import requests
from django.conf import settings
from django.db import connection
from django.db.models import Max

from core.jobs import JOBS, each, enqueue_on_commit, run_here
from core.models import JobRun
from payments.models import Operation, Step
from payments.operations.runner import run_operations, unpaused
from sandbox.client import tell_simulator
from sandbox.clock import MovableClock
from schedules.models import Charge
from schedules.tasks import collect_charges

SHORTEST_STEP = timedelta(minutes=1)  # Beat's scans come no closer together.
MOST_ROUNDS_A_STEP = 200  # A sandbox under load is never quiet, and must still answer.

Agenda = dict[Callable[[], object], datetime]  # When each job, and the simulator, next has something to do.
_clock_in = cache(MovableClock)


def now() -> datetime:
    return _clock_in(settings.SANDBOX_DIR).now()


def advance_to(target: datetime) -> None:
    connection.close()
    with (settings.SANDBOX_DIR / "clock.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        agenda = _run_until_quiet()
        while now() < target:
            next_step = max(min(agenda.values(), default=target), now() + SHORTEST_STEP)
            _clock_in(settings.SANDBOX_DIR).move_to(min(next_step, target))
            _run_due(agenda)
            agenda = _run_until_quiet()
        # A job that runs by the calendar, such as the audit, runs once however many days went by.
        last_run = dict(JobRun.objects.values_list("name", "started_at"))
        calendar = [job for job in JOBS.values() if not job.next_due]
        _run_due({job: last_run[job.name] + job.every if job.name in last_run else now() for job in calendar})


def _run_due(agenda: Agenda) -> bool:
    """Says whether any of it found rows to handle."""
    found: list[object] = []
    with run_here():
        each([work for work, at in agenda.items() if at <= now()], lambda work: found.append(work()))
    return any(found)


def _run_until_quiet() -> Agenda:
    for _ in range(MOST_ROUNDS_A_STEP):
        history_before = _latest_step()
        drained = _drain()
        provider_due = _tick_simulator()
        agenda = _jobs_agenda()
        had_due = any(at <= now() for at in agenda.values())
        if not (_run_due(agenda) or drained or _latest_step() != history_before):
            break
    else:
        provider_due = now()
    if had_due:  # They found no rows, but may have moved their own times.
        agenda = _jobs_agenda()
    return {_tick_simulator: provider_due, **agenda} if provider_due else agenda


def _jobs_agenda() -> Agenda:
    return {job: at for job in JOBS.values() if job.next_due and (at := job.next_due())}


def _latest_step() -> int | None:
    """Moves whenever a webhook or a worker does something to a payment."""
    return Step.objects.aggregate(latest=Max("id"))["latest"]


def _drain() -> bool:
    """Does the work that waits for a worker, and waits for what the workers have begun."""
    woken = unpaused().filter(run_at__isnull=False, status=Operation.Status.QUEUED, tries=0)
    operations = list(woken.values_list("id", flat=True))
    charges = list(Charge.objects.filter(status=Charge.Status.QUEUED).values_list("id", flat=True))
    with run_here():
        enqueue_on_commit(run_operations, operations)
        enqueue_on_commit(collect_charges, charges)
    leased = Operation.objects.filter(run_at__isnull=False, lease_until__gt=now())
    in_flight = list(leased.values_list("id", flat=True))
    while in_flight and leased.filter(id__in=in_flight, lease_until__gt=now()).exists():
        connection.close()
        time.sleep(0.05)
    return bool(operations or charges or in_flight)


def _tick_simulator() -> datetime | None:
    connection.close()
    try:
        next_due = tell_simulator("tick")["next_due_at"]
    except requests.ConnectionError:
        return None  # A provider that is down does not stop time.
    return next_due and datetime.fromisoformat(next_due)
