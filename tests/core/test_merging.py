import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import OperationalError, connection

from core.db import merging
from core.db.merging import MergedCalls


@pytest.fixture
def merge(quiet_world, monkeypatch):
    """Makes the calls while the worker is busy, and returns the lists that it got and each caller's future."""
    monkeypatch.setattr(merging, "WORKERS", 1)
    monkeypatch.setattr(merging, "LONGEST_LIST", 3)

    def merge(items, handle):
        lists, busy, free = [], Event(), Event()

        def handle_all(items):
            if not busy.is_set():
                busy.set()
                return [free.wait()]
            lists.append(items)
            return handle(items)

        merged = MergedCalls(handle_all)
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
