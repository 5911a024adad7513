import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from threading import Event, Semaphore
from types import SimpleNamespace

from core.db.transaction import locking
from core.ids import random_id
from core.jobs.queue import BATCH_SIZE
from core.models import Subledger
from payments import services
from payments.models import Operation, Payment, ProviderPause
from payments.operations import rate_limits, runner

PATIENCE_SECONDS = 60  # Only a failing run waits this long.


def due_captures(world, count):
    """Copies of one real capture, since making each through the API would take a minute."""
    hold = world.hold()["id"]
    with locking(home := Subledger.of(hold)) as tx:
        services.capture(tx, tx.get(Payment, hold), capture_id := random_id(home.id), 1000, final=True)
    copies = [copy(capture) for capture in [Operation.with_id(capture_id).get()] * count]
    for position, each in enumerate(copies, 2):
        each.id, each.position = random_id(home.id), position
    return [str(each.id) for each in Operation.objects.bulk_create(copies)]


def test_captures_that_wait_for_the_rate_cap_hold_up_no_worker_thread(quiet_world, settings, monkeypatch):
    ids = due_captures(quiet_world, 700)
    batches = [ids[start : start + BATCH_SIZE] for start in range(0, len(ids), BATCH_SIZE)]
    settings.PROVIDER_CALLS_PER_SECOND = {"stripe": 1000}  # No turn is so far off that it is left to the sweeper.
    waiting, may_go_on = Semaphore(0), Event()

    def sleep_until_told(_):
        waiting.release()
        may_go_on.wait()

    monkeypatch.setattr(rate_limits, "time", SimpleNamespace(sleep=sleep_until_told, monotonic=time.monotonic))
    with ThreadPoolExecutor(len(batches)) as background, ThreadPoolExecutor(1) as worker:
        monkeypatch.setattr(runner, "_batches", background)
        try:
            tasks = [worker.submit(runner.run_operations.apply, [batch]) for batch in batches]
            assert all(task.result(PATIENCE_SECONDS).successful() for task in tasks)
            assert all(waiting.acquire(timeout=PATIENCE_SECONDS) for _ in batches)
        finally:
            ProviderPause.objects.create(provider="stripe")  # So that the copies are never sent.
            may_go_on.set()


def test_a_worker_that_is_stopped_first_records_its_calls(world, monkeypatch):
    hold = world.hold(token="tok_slow")["id"]
    with locking(home := Subledger.of(hold)) as tx:
        services.capture(tx, tx.get(Payment, hold), capture_id := random_id(home.id), 1000, final=True)
    monkeypatch.setattr(runner, "_batches", ThreadPoolExecutor(1))
    runner.run_operations.apply([[str(capture_id)]])
    runner._finish_calls()
    assert Operation.with_id(capture_id).get().status == "succeeded"
