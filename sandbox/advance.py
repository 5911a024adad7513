"""Moves the sandbox's clock from one due time to the next, running beat's own jobs at each."""

import fcntl
import time
from datetime import datetime, timedelta
from functools import cache

import requests
from django.conf import settings
from django.db import connection
from django.db.models import Max

from core import clock
from core.jobs import JOBS, Job, each, run_here, wake
from core.models import JobRun
from payments.models import Operation, Step
from payments.runner import run_operations, unpaused
from sandbox.clock import MovableClock
from schedules.models import Charge
from schedules.tasks import collect_charges

SHORTEST_STEP = timedelta(minutes=1)  # Beat's scans come no closer together.
MOST_ROUNDS_A_STEP = 200  # A sandbox under load is never quiet, and must still answer.


_clock_in = cache(MovableClock)


def now() -> datetime:
    return _clock_in(settings.SANDBOX_DIR).now()


def advance_to(target: datetime) -> None:
    connection.close()
    with (settings.SANDBOX_DIR / "clock.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        next_due = _run_until_quiet()
        while clock.now() < target:
            MovableClock(settings.SANDBOX_DIR).move_to(
                min(max(next_due or target, clock.now() + SHORTEST_STEP), target)
            )
            next_due = _run_until_quiet()
        # A job that runs by the calendar, such as the audit, runs once however many days went by.
        last_run = dict(JobRun.objects.values_list("name", "started_at"))
        calendar = [job for job in JOBS.values() if not job.next_due]
        _run([job for job in calendar if job.name not in last_run or last_run[job.name] + job.every <= clock.now()])


def _run(jobs: list[Job]) -> int:
    rows: list[int] = []
    with run_here():
        each(jobs, lambda job: rows.append(job()))
    return sum(rows)


def _run_until_quiet() -> datetime | None:
    """Returns when there is next something to do."""
    for _ in range(MOST_ROUNDS_A_STEP):
        history_before = _latest_step()
        drained = _drain()
        provider_due = _tick_simulator()
        due = {job: job.next_due() for job in JOBS.values() if job.next_due}
        ready = [job for job, at in due.items() if at and at <= clock.now()]
        if not (_run(ready) or drained or _latest_step() != history_before):
            break
    else:
        return clock.now()
    if ready:  # They found no rows, but may have moved their own times.
        due |= {job: job.next_due() for job in ready if job.next_due}
    return min(filter(None, [provider_due, *due.values()]), default=None)


def _latest_step() -> int | None:
    """Moves whenever a webhook or a worker does something to a payment."""
    return Step.objects.aggregate(latest=Max("id"))["latest"]


def _drain() -> bool:
    """Does the work that waits for a worker, and waits for what the workers have begun."""
    woken = unpaused().filter(run_at__isnull=False, status=Operation.Status.QUEUED, tries=0)
    operations = list(woken.values_list("id", flat=True))
    charges = list(Charge.objects.filter(status=Charge.Status.QUEUED).values_list("id", flat=True))
    with run_here():
        wake(run_operations, operations)
        wake(collect_charges, charges)
    leased = Operation.objects.filter(run_at__isnull=False, lease_until__gt=clock.now())
    in_flight = list(leased.values_list("id", flat=True))
    while in_flight and leased.filter(id__in=in_flight, lease_until__gt=clock.now()).exists():
        connection.close()
        time.sleep(0.05)
    return bool(operations or charges or in_flight)


def _tick_simulator() -> datetime | None:
    connection.close()
    try:
        next_due = requests.post(f"{settings.SIMULATOR_URL}/_sim/tick", timeout=600).json()["next_due_at"]
    except requests.ConnectionError:
        return None  # A provider that is down does not stop time.
    return next_due and datetime.fromisoformat(next_due)
