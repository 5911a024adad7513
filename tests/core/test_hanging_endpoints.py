import socket
import threading
import time
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection

from core.events import sender
from core.jobs import JOBS
from core.models import Delivery, Endpoint
from tests.core.test_events import receiver
from tests.factories import EndpointFactory

HANGING = 140


@contextmanager
def silent_server():
    """Its connections wait unanswered in its backlog, until it closes."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"


def eventually(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def relay_as_a_worker_with_one_thread(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sender.deliver, "delay", lambda ids: sender.deliver.apply([ids], throw=True))
        JOBS["relay_events"]()


def test_hanging_endpoints_hold_up_neither_a_worker_nor_a_healthy_endpoint(world, monkeypatch):
    monkeypatch.setattr(sender, "TIMEOUT_SECONDS", 120)  # So whatever waited for one of them would fail the test.
    threads_before = threading.active_count()
    with receiver() as healthy:
        with silent_server() as url:
            EndpointFactory.create_batch(HANGING, url=url)
            last = EndpointFactory(url=healthy.url)
            for count in (1, 2):
                world.grant(100)
                relay_as_a_worker_with_one_thread(world, monkeypatch)
                eventually(lambda: Endpoint.objects.get(pk=last.pk).busy_until is None)
                assert len(healthy.received) == count

            assert Delivery.objects.exclude(attempts=[]).count() == 2
            assert Endpoint.objects.exclude(busy_until=None).count() == HANGING
            assert threading.active_count() < threads_before + 20
            connection.close()
            pool = connection.pool.get_stats()
            assert pool["pool_size"] - pool["pool_available"] <= 2

        eventually(lambda: not Endpoint.objects.exclude(busy_until=None).exists())
    assert Delivery.objects.filter(attempts=[]).count() == 0


def test_a_call_that_times_out_is_logged_and_tried_again(world, monkeypatch):
    monkeypatch.setattr(sender, "TIMEOUT_SECONDS", 0.05)
    with silent_server() as url:
        EndpointFactory(url=url)
        world.grant(100)
        world.advance(minutes=1)

    assert [attempt["answer"] for attempt in Delivery.objects.get().attempts] == ["TimeoutError"] * 2


def test_an_endpoint_that_hung_gets_one_call_at_a_time_until_it_answers(world, monkeypatch):
    with receiver() as healthy, silent_server() as url:
        EndpointFactory(url=url)
        for _ in range(3):
            world.grant(100)
        with monkeypatch.context() as patch:
            patch.setattr(sender, "TIMEOUT_SECONDS", 0.05)
            for _ in range(2):
                world.run_job("relay_events")
                world.set_clock(world.now + timedelta(minutes=5))
        assert sorted(len(delivery.attempts) for delivery in Delivery.objects.all()) == [1, 1, 2]

        Endpoint.objects.update(url=healthy.url)
        world.run_job("relay_events")
        assert len(healthy.received) == 3


def test_an_endpoint_that_is_switched_off_gets_no_more_of_a_backlog_that_is_being_sent(world, monkeypatch):
    monkeypatch.setattr(sender, "BATCH_SECONDS", 0)
    with receiver() as server:
        server.may_answer.clear()
        EndpointFactory(url=server.url)
        for _ in range(sender.SENT_TOGETHER + 4):
            world.grant(100)
        relay_as_a_worker_with_one_thread(world, monkeypatch)
        eventually(lambda: server.received)
        Endpoint.objects.update(active=False)
        server.may_answer.set()
        eventually(lambda: Endpoint.objects.get().busy_until is None)

    assert Delivery.objects.filter(attempts=[]).count() == 4
