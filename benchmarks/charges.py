"""Due charges from beat's scan to the ledger, beside Celery tasks that only sleep."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time, timedelta
from importlib import import_module
from time import sleep

from django.conf import settings

from benchmarks.cards import slow_provider, take_webhooks
from benchmarks.measure import Result, Run, say, seconds_for, wait_until
from benchmarks.seed import book_plans, query
from core import clock
from core.jobs import JOBS
from payments.models import Operation, Payment
from sandbox.clock import MovableClock
from schedules.models import Charge, Plan

IN_FLIGHT = 1000


def _time_job(name: str, at: datetime, is_done: Callable[[], object]) -> float:
    MovableClock(settings.SANDBOX_DIR).move_to(at)
    return seconds_for(lambda: (JOBS[name].enqueue(), wait_until(is_done)))


def _sleepers(count: int) -> float:
    os.environ["SLEEPERS_BROKER"] = settings.REDIS_URL
    peer = import_module("benchmarks.sleepers")
    command = f"celery --app {peer.__name__} worker --pool threads --concurrency {IN_FLIGHT} --without-mingle"
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}

    def run(tasks: int) -> None:
        peer.counter.set(peer.DONE, 0)
        for _ in range(tasks):
            peer.sleep.delay()
        wait_until(lambda: int(peer.counter.get(peer.DONE)) >= tasks)

    with subprocess.Popen(
        [sys.executable, "-m", *command.split()], env=environment, stdout=subprocess.DEVNULL
    ) as worker:
        try:
            run(1)
            return count / seconds_for(lambda: run(count))
        finally:
            worker.terminate()


def measure(run: Run) -> Iterator[Result]:
    count = run.sized(10_000)
    check_in = clock.now().date() + timedelta(days=6)
    due_at = datetime.combine(check_in - timedelta(days=2), time(9), UTC)
    say(f"Booking {count:,} plans")
    book_plans(count, check_in)
    query("ANALYZE schedules_plan, schedules_charge")

    def is_reminded() -> bool:
        return not Plan.objects.filter(review_at__lte=due_at).exists()

    yield Result("Reminders", count / _time_job("review_plans", due_at - timedelta(days=1), is_reminded), "/s")

    most = {"calls": 0, "connections": 0}

    def is_charged() -> bool:
        sleep(0.3)  # Looking takes from the same cores.
        calls = Operation.objects.filter(run_at__isnull=False, status="unknown").count()
        connections = query("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        most.update(calls=max(most["calls"], calls), connections=max(most["connections"], connections))
        unpaid = (Charge.objects.filter(status__in=["queued", "in_progress"]), Charge.objects.filter(run_at=due_at))
        return not any(charges.exists() for charges in unpaid)

    with slow_provider():
        rate = count / _time_job("scan_charges", due_at, is_charged)
        if Charge.objects.filter(due_at=due_at, status="succeeded").count() != count:
            raise RuntimeError("Not every charge succeeded")
        yield Result("Due charges", rate, "/s", "Celery tasks that only sleep", _sleepers(count), "0.75; push: 1.5")
    yield Result("Most provider calls in flight", most["calls"], "calls", target="1,000")
    yield Result("Most database connections, all processes", most["connections"], "", target="a few dozen")
    yield take_webhooks()

    unsettled = Payment.objects.filter(settle_at__lte=due_at + timedelta(days=3))
    seconds = _time_job("settle_payments", due_at + timedelta(days=3), lambda: not unsettled.exists())
    yield Result("Settlements of one hot merchant", count / seconds, "/s")
