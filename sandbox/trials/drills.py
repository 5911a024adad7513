"""One misfortune each, aimed at the worst moment."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from django.db import connection

from core import clock
from core.db.postgresql.base import LONGEST_SILENCE_MS
from payments.models import Operation
from sandbox.client import movements, tell_simulator
from sandbox.trials.chaos import CLIENTS, PAST_EVERY_LEASE, Chaos
from sandbox.trials.stack import has_session
from sandbox.trials.workload import Json
from schedules.models import Plan

PROMPT_SECONDS = 3
STUCK_PAYMENTS = 50  # Several times the connections in the pool.
WORKERS = ("worker-1", "worker-2")


def _pay(run: Chaos, token: str, capture: str = "automatic") -> Json:
    order = {"merchant": "shop", "amount": 1000, "currency": "EUR", "card": {"token": token}, "capture": capture}
    return run.clients.ask("payment", "payments", **order)


def _spend(run: Chaos) -> Json:
    return run.clients.ask("spend", "wallets/drill/spends", item="sword", expected_price=1)


def _read(run: Chaos) -> Json:
    return run.send("GET", "merchants/shop", {}, "") or {}


def _timed(calls: list[Callable[[], Json]]) -> tuple[list[Json], float]:
    """The replies, and the seconds that the slowest took."""
    replies, slowest = [], 0.0
    for call in calls:
        started = time.monotonic()
        replies.append(call())
        slowest = max(slowest, time.monotonic() - started)
    return replies, slowest


def _in_flight() -> int:
    return Operation.objects.filter(lease_until__gt=clock.now()).count()


def charge_due_parts(run: Chaos, parts: int) -> None:
    """Two beats queue the parts. The workers die with money moved and not recorded, and the queue is lost."""

    def book(number: int) -> None:
        terms = {"booking": f"due-{number}", "merchant": "hotel", "total": 1000, "currency": "EUR", "time_zone": "UTC"}
        card = {"token": f"tok_ok-due-{number}"}
        run.clients.ask("plan", "plans", **terms, card=card, check_in=check_in, parts=[only_part])

    check_in, only_part = str(clock.now().date() + timedelta(days=4)), {"percent": "100", "days_before_check_in": 2}
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(book, range(parts)))
    tell_simulator("faults", latency_ms=[0, 2000], lost_reply_rate=0.5, webhook_drop_rate=1)
    run.skip(timedelta(days=3))
    run.wait_for("the first charges", lambda: len(movements()) > parts // 10)
    run.stack.kill(*WORKERS)
    run.flush_redis()
    unrecorded = len(movements()) - Plan.objects.filter(open=0).count()
    tell_simulator("faults")
    run.stack.start(*WORKERS)
    run.skip(PAST_EVERY_LEASE)
    run.wait_for("every part to be paid", lambda: not Plan.objects.filter(open__gt=0).exists())
    cards = [movement["token"] for movement in movements()]
    run.expect(
        len(cards) == len(set(cards)) == parts,
        f"{parts} due parts made {len(cards)} charges on {len(set(cards))} cards, "
        f"though the workers died with {unrecorded} unrecorded and the queue was flushed",
    )


def drain_on_sigterm(run: Chaos) -> None:
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(_pay, run, "tok_slow-drill", "manual")
        run.wait_for("the call to begin", _in_flight)
        status, hold = run.stack.terminate("web"), asked.result()
    run.expect((status, hold.get("status")) == (0, "authorized"), "The web server answers before it ends on SIGTERM")
    run.stack.start("web")

    run.stack.terminate("worker-2")
    tell_simulator("faults", webhook_drop_rate=1)
    capture = run.clients.ask("capture", f"payments/{hold['id']}/captures", amount=1000)
    run.wait_for("the call to begin", _in_flight)
    status, recorded = run.stack.terminate("worker-1"), Operation.with_id(capture["id"]).get().status
    run.expect((status, recorded) == (0, "succeeded"), "A worker records its call before it ends on SIGTERM")
    tell_simulator("faults")
    run.stack.start(*WORKERS)


def lose_the_database(run: Chaos) -> None:
    """The judge later sees that the repeats of these requests acted once."""
    run.clients.ask("grant", "wallets/drill/grants", credits=1000, reason="trial")
    connection.close()
    run.stack.kill("postgres")
    time.sleep(1)  # Its backends end by themselves.
    replies, slowest = _timed([partial(_spend, run), partial(_pay, run, "tok_ok-down"), partial(_read, run)] * 5)
    refused = all((reply.get("status"), reply.get("retryable")) == (503, True) for reply in replies)
    run.expect(refused and slowest < PROMPT_SECONDS, f"With PostgreSQL down, the slowest 503 took {slowest:.2f} s")
    run.stack.start("postgres")
    [reply], seconds = _timed([partial(_spend, run)])
    run.expect("id" in reply, f"The first spend after its return succeeds, in {seconds:.2f} s")


def lose_the_provider(run: Chaos) -> None:
    def spend_and_read(state: str) -> None:
        replies, slowest = _timed([partial(_spend, run), partial(_read, run)] * 10)
        served = all("id" in reply for reply in replies) and slowest < PROMPT_SECONDS
        run.expect(served, f"With the provider {state}, the slowest spend or read took {slowest:.2f} s")

    with ThreadPoolExecutor(STUCK_PAYMENTS) as pool:
        run.stack.send("simulator", signal.SIGSTOP)
        for number in range(STUCK_PAYMENTS):
            pool.submit(_pay, run, f"tok_ok-stuck-{number}")
        run.wait_for("the calls to begin", lambda: _in_flight() >= STUCK_PAYMENTS)
        spend_and_read(f"silent on {STUCK_PAYMENTS} calls")
        run.stack.kill("simulator")
    spend_and_read("dead")
    run.stack.start("simulator")


def freeze_a_worker(run: Chaos) -> None:
    def holds_locks() -> bool:
        return has_session("worker-1", "state = 'idle in transaction' AND backend_xid IS NOT NULL")

    def caught_holding_locks() -> bool:
        for _ in range(100):
            if holds_locks():
                run.stack.send("worker-1", signal.SIGSTOP)
                time.sleep(0.2)  # A commit may have been on its way.
                if holds_locks():
                    return True
                run.stack.send("worker-1", signal.SIGCONT)
            time.sleep(0.01)
        return False

    run.wait_for("a worker to take a lock", caught_holding_locks)
    seconds = run.wait_for("the frozen worker to lose its locks", lambda: not holds_locks())
    run.skip(PAST_EVERY_LEASE)
    run.wait_for_a_job()
    time.sleep(3)  # The other worker takes over its operations.
    run.stack.send("worker-1", signal.SIGCONT)
    # A second transaction of the frozen worker can be next in line for the same lock.
    run.expect(seconds < 3 * LONGEST_SILENCE_MS / 1000, f"A frozen worker lost its locks after {seconds:.1f} s")
