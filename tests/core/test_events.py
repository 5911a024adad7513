import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from core.db.transaction import locking
from core.events import deliveries
from core.events.outbox import emit
from core.models import Delivery, Event, Subledger
from tests.factories import EndpointFactory
from tests.world import at_once


@contextmanager
def receiver(status=200):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
            server.may_answer.wait(20)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.may_answer = [], status, threading.Event()
        server.may_answer.set()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_feed_does_not_skip_an_event_that_commits_late(world):
    written, read = threading.Event(), threading.Event()

    def commit_late():
        with locking(Subledger(1, "early")) as tx:
            emit(tx, 1, "early.id", {})
            tx.flush()
            written.set()
            read.wait(10)

    def read_meanwhile():
        written.wait(10)
        with locking(Subledger(2, "later")) as tx:
            emit(tx, 2, "later.id", {})
        page = world.get("events")
        read.set()
        return page

    _, first = at_once(commit_late, read_meanwhile)
    second = world.get(f"events?after={first['cursor']}")

    assert [[event["type"] for event in page["results"]] for page in (first, second)] == [["later.id"], ["early.id"]]
    assert world.get(f"events?after={second['cursor']}") == {"results": [], "next": None, "cursor": second["cursor"]}


def test_an_endpoint_gets_signed_events_of_the_types_that_it_wants(world):
    with receiver() as server:
        endpoint = EndpointFactory(url=server.url, type_prefixes=["spend."])
        world.grant(100)
        world.spend(30)
        world.advance()

    [(headers, body)] = server.received
    assert [Webhook(endpoint.secret).verify(body, headers)] == world.events("spend.")


def test_a_failed_delivery_backs_off_is_logged_and_can_be_replayed(world):
    with receiver(status=307) as server:
        EndpointFactory(url=server.url)
        world.grant(100)
        world.advance(minutes=10)
        assert [attempt["answer"] for attempt in Delivery.objects.get().attempts] == ["HTTP 307"] * 4
        assert len(server.received) == 4  # The redirect was not followed.

        server.status = 204
        world.advance(days=1)
        deliveries.replay(Delivery.objects.all())
        world.advance()

    assert len(server.received) == 6
    assert len({headers["webhook-id"] for headers, _ in server.received}) == 1


def test_only_delivered_events_are_pruned(world):
    with receiver(status=500) as server:
        EndpointFactory(url=server.url, type_prefixes=["wallet."])
        world.grant(100)
        world.post("wallets/p1/freeze", {"frozen": True, "reason": "Test"})
        world.advance()
        world.set_clock(world.now + timedelta(days=31))
        world.advance()

    assert list(Event.objects.values_list("type", flat=True)) == ["wallet.frozen"]


def test_the_old_secret_also_signs_for_a_day_after_a_new_one_is_made(world):
    with receiver() as server:
        endpoint = EndpointFactory(url=server.url)
        old = Webhook(endpoint.secret)
        deliveries.rotate_secret(endpoint)
        for _ in range(2):
            world.grant(100)
            world.advance(hours=25)

    (first_headers, first), (second_headers, second) = server.received
    assert old.verify(first, first_headers) == Webhook(endpoint.secret).verify(first, first_headers)
    assert Webhook(endpoint.secret).verify(second, second_headers)
    with pytest.raises(WebhookVerificationError):
        old.verify(second, second_headers)
