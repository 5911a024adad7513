import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest
from django.db import OperationalError, connection

from core import merging
from core.ids import derived_id
from core.jobs import each_together
from core.locks import lock, locked
from core.merging import Merged
from core.models import FailedJobItem, Request, Subledger


@pytest.fixture
def merge(quiet_world, monkeypatch):
    """Makes the calls while the lane is busy, and returns the lists that it got and each caller's future."""
    monkeypatch.setattr(merging, "LANES", 1)
    monkeypatch.setattr(merging, "LONGEST_LIST", 3)

    def merge(items, handle):
        lists, busy, free = [], Event(), Event()

        def handle_all(items):
            if not busy.is_set():
                busy.set()
                return [free.wait()]
            lists.append(items)
            return handle(items)

        merged = Merged(handle_all)
        with ThreadPoolExecutor(len(items) + 1) as callers:
            callers.submit(merged, None)
            busy.wait()
            futures = []
            for item in items:
                futures.append(callers.submit(merged, item))
                while len(merged._waiting) < len(futures):
                    time.sleep(0.001)
            free.set()
        return lists, futures

    return merge


def test_calls_that_wait_share_lists_and_each_gets_its_own_answer(merge):
    lists, futures = merge(range(7), lambda items: [-item for item in items])
    assert lists == [[0, 1, 2], [3, 4, 5], [6]]
    assert [future.result() for future in futures] == [0, -1, -2, -3, -4, -5, -6]


def test_a_failing_call_fails_alone(merge):
    _, (first, failing, last) = merge([2, 0, 3], lambda items: [6 // item for item in items])
    assert (first.result(), type(failing.exception()), last.result()) == (3, ZeroDivisionError, 2)


@pytest.mark.parametrize(
    ("error", "tried_alone"), [("deadlock_detected", True), ("program_limit_exceeded", True), ("admin_shutdown", False)]
)
def test_a_list_that_fails_is_tried_again_in_parts_except_in_an_outage(merge, error, tried_alone):
    def handle(items):
        if len(items) > 1:
            connection.cursor().execute(f"DO 'BEGIN RAISE {error}; END'")
        return items

    _, futures = merge([1, 2], handle)
    assert [isinstance(future.exception(), OperationalError) for future in futures] == [not tried_alone] * 2


def test_a_failing_row_in_a_batch_is_set_aside_and_the_rest_finish_once(quiet_world, caplog):
    homes = [Subledger.named("booking", str(number)) for number in range(5)]
    lock(*homes)
    create = partial(Request.objects.create, client_id=1, fingerprint=0)
    ids = [create(id=derived_id(home.id), subledger=home.id).id for home in homes]

    def count(row_id):
        with locked(Request, row_id) as row:
            row.fingerprint += 1
            row.save()
            if row_id == ids[2]:
                raise ZeroDivisionError

    assert each_together(ids, count) == 5
    assert [Request.load(row_id).fingerprint for row_id in ids] == [1, 1, 0, 1, 1]
    assert [record.getMessage() for record in caplog.records] == [f"Could not handle {ids[2]}"]
    assert list(FailedJobItem.objects.values_list("item", "error")) == [(str(ids[2]), "ZeroDivisionError: ")]
