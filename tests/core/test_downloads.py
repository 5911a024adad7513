"""Exports hold the database only while they are written, and never for their readers."""

import time
import tracemalloc
from contextlib import ExitStack, closing, contextmanager
from io import BytesIO
from itertools import count
from threading import Event, Thread
from threading import enumerate as threads
from types import SimpleNamespace
from wsgiref.util import setup_testing_defaults

import pytest
from django.conf import settings
from django.core.signals import request_started
from django.db import connection
from django.test import Client as Browser

from config.wsgi import application
from console.kit.display import url_of
from core import downloads
from core.downloads import download
from core.exports import csv_download
from core.models import Client
from payments.models import Payment
from tests.console.staff import Staff
from tests.factories import ClientFactory
from tests.sandbox.launched import wait_for
from tests.world import at_once

FROM_THE_API = ["/v1/reports/entries.csv", "/v1/reports/journal.beancount"]


@pytest.fixture
def exports(world):
    """The address of each kind of export, and the headers that open them all."""
    world.pay()
    [session] = Staff("finance").browser.cookies.values()
    in_the_console = [
        "/admin/reports/entries?export=csv",
        "/admin/reports/journal.beancount",
        "/admin/reconciliation/clearing/?export=csv",
        f"{url_of(Payment)}?export=csv",
    ]
    headers = {"HTTP_AUTHORIZATION": f"Bearer {world.key}", "HTTP_COOKIE": f"{session.key}={session.value}"}
    return FROM_THE_API + in_the_console, headers


def start(url, headers):
    """Asks as a web server does, and reads nothing yet."""
    path, _, query = url.partition("?")
    environ = {"PATH_INFO": path, "QUERY_STRING": query, "wsgi.input": BytesIO()} | headers
    setup_testing_defaults(environ)
    response = application(environ, lambda *_: None)
    assert response.status_code == 200
    return response


def nothing_is_being_written():
    return not any(thread.name == "download" for thread in threads())


def connections_in_use():
    stats = connection.pool.get_stats()
    return stats["pool_size"] - stats["pool_available"]


@contextmanager
def every_writer_busy():
    free = Event()

    def text():
        yield "begun"
        free.wait()

    responses = [download("slow.txt", text()) for _ in range(settings.EXPORTS_AT_ONCE)]
    try:
        yield
    finally:
        free.set()
        assert [response.getvalue() for response in responses] == [b"begun"] * settings.EXPORTS_AT_ONCE


def test_thirty_downloads_that_nobody_reads_hold_no_connection(world, exports):
    urls, headers = exports
    world.grant(10)
    whole = [Browser().get(url, **headers).getvalue() for url in urls]
    asked, done, unread = urls * 5, Event(), {}

    def serve(number):
        """The thread stays, as a web server's does while its client reads nothing."""
        unread[number] = start(asked[number], headers)
        done.wait()

    connection.close()
    with ExitStack() as cleanup:
        cleanup.callback(done.set)
        for number in range(30):
            Thread(target=serve, args=[number]).start()
        wait_for(lambda: len(unread) == 30 and connections_in_use() == 0, seconds=30)
        assert world.spend(1).http == world.pay().http == 201
    assert [unread[number].getvalue() for number in range(30)] == whole * 5


def test_an_export_that_gets_no_turn_is_told_to_try_again(world, exports, monkeypatch):
    monkeypatch.setattr(downloads, "LONGEST_WAIT_SECONDS", 0.05)
    urls, headers = exports
    with every_writer_busy():
        for url in [*urls, "/v1/reports/journal.csv?month=2026-12"]:
            reply = Browser().get(url, **headers)
            assert (reply.status_code, reply["Retry-After"]) == (503, "5"), url
            assert b"Other exports are being made" in reply.content
        assert world.get("reports/entries.csv").pick("code", "retryable") == ("unavailable", True)
    assert world.download("reports/entries.csv")


def test_exports_that_wait_for_a_turn_hold_no_connection_and_are_then_served(world, exports, monkeypatch):
    monkeypatch.setattr(downloads, "LONGEST_WAIT_SECONDS", 120)
    urls, headers = exports

    def pay_while_they_wait():
        with busy:
            wait_for(lambda: len(downloads._writers._cond._waiters) == 30 and connections_in_use() == 0, seconds=30)
            return world.pay().http

    busy = ExitStack()
    busy.enter_context(every_writer_busy())
    paid, *files = at_once(pay_while_they_wait, *(lambda url=url: start(url, headers).getvalue() for url in urls * 5))
    assert (paid, all(files)) == (201, True)


def test_a_download_is_one_snapshot(quiet_world):
    changed = Event()

    def rows():
        yield from [[Client.objects.count()]] * 1000
        changed.wait()
        yield [Client.objects.count()]

    response = csv_download("clients.csv", ["clients"], rows())
    ClientFactory()
    changed.set()
    assert response.getvalue().split() == [b"clients", *[b"1"] * 1001]


def test_a_download_starts_before_its_rows_end_and_stops_when_its_client_hangs_up(quiet_world):
    with closing(csv_download("numbers.csv", ["number"], ([number] for number in count()))) as response:
        assert next(iter(response)).startswith(b"number\r\n0\r\n1\r\n")
        assert response["Content-Disposition"] == 'attachment; filename="numbers.csv"'
    wait_for(lambda: nothing_is_being_written() and connections_in_use() == 0, seconds=30)


def test_what_is_not_read_yet_is_not_in_memory(quiet_world):
    tracemalloc.start()
    try:
        response = download("long.txt", (f"{number:100000}" for number in range(500)))
        wait_for(nothing_is_being_written)
        size = sum(map(len, response))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (size, peak < 5_000_000) == (50_000_000, True)


def test_a_download_that_fails_midway_does_not_end_as_if_it_were_whole_and_gives_up_its_turn(quiet_world):
    def text(begun):
        yield "begun"
        begun.wait()
        raise ZeroDivisionError

    for _ in range(settings.EXPORTS_AT_ONCE + 1):
        response = download("broken.txt", text(begun := Event()))
        begun.set()
        with pytest.raises(ZeroDivisionError):
            response.getvalue()


def test_an_export_rests_while_a_request_is_being_answered_and_only_then(quiet_world, monkeypatch):
    def rests():
        def slow_rows():
            for _ in range(10):
                until = time.thread_time() + 0.002
                while time.thread_time() < until:
                    pass
                yield ["row"]

        slept = []
        with monkeypatch.context() as patched:
            patched.setattr(downloads, "time", SimpleNamespace(**vars(time) | {"sleep": slept.append}))
            at_once(lambda: csv_download("slow.csv", ["header"], slow_rows()).getvalue())
        return sum(slept)

    def during_a_request(**_):
        beside_a_request.append(rests())

    beside_a_request = []
    request_started.connect(during_a_request)
    try:
        environ = {"PATH_INFO": "/health/live"}
        setup_testing_defaults(environ)
        application(environ, lambda *_: None)
    finally:
        request_started.disconnect(during_a_request)
    assert rests() < 0.001 < 0.07 < beside_a_request[0]
