"""The product as a test sees it: the API, the clock, and the simulator's own record."""

import csv
import io
import json
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier
from unittest.mock import patch

import redis
from django.conf import settings
from django.db import connection
from django.test import Client as Browser

from config import celery_app
from core import clock
from core.api.clients import issue_key
from core.jobs import JOBS, run_here
from payments.models import Operation, ProviderEvent
from sandbox.advance import advance_to
from sandbox.client import movements, tell_simulator
from sandbox.clock import MovableClock
from sandbox.trials import judge
from sandbox.wipe import wipe_database
from tests.factories import ClientFactory, MerchantFactory, PackFactory

START = datetime(2027, 1, 4, 12, tzinfo=UTC)
HALVES = [{"percent": "50", "at": "booking"}, {"percent": "50", "days_before_check_in": 2}]


class Reply(dict):
    """A JSON body, with its `http` status and `headers`."""

    def __init__(self, response):
        super().__init__(json.loads(response.content))
        self.http, self.headers = response.status_code, response.headers
        self.replayed = response.headers.get("Idempotent-Replayed") == "true"

    def pick(self, *names):
        return tuple(self[name] for name in names)


def at_once(*calls):
    """Runs the calls in threads that start together, each with a connection of its own."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        finally:
            connection.close()

    connection.close()
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


class World:
    provider = "stripe"
    audit_at_end = True
    # These take most of the time of an `advance`, and every test ends with an audit anyway.
    idle_jobs = ("audit", "reconcile_providers")

    def __init__(self, site_url):
        self.site_url = site_url
        wipe_database()
        self.redis = redis.Redis.from_url(settings.REDIS_URL)
        self.lose_messages()
        self.sim("reset")
        self.set_clock(START)
        self.client = ClientFactory()
        self.key = issue_key(self.client)
        self.merchant = MerchantFactory(id="shop")

    # The API

    def request(self, method, path, body=None, *, key="", api_key=None):
        """`key` is the idempotency key: a fresh one by default, and none if it is None."""
        headers = {"Authorization": f"Bearer {self.key if api_key is None else api_key}"}
        if method == "POST" and key is not None:
            headers["Idempotency-Key"] = key or uuid.uuid4().hex
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        url = path if path.startswith("http") else f"/v1/{path}"
        return Reply(Browser().generic(method, url, data, "application/json", headers=headers))

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def all_pages(self, path):
        rows = []
        while path:
            page = self.get(path)
            rows, path = rows + page["results"], page["next"]
        return rows

    def download(self, path, api_key=None):
        response = Browser().get(f"/v1/{path}", headers={"Authorization": f"Bearer {api_key or self.key}"})
        return list(csv.DictReader(io.StringIO(response.getvalue().decode(), newline="")))

    def events(self, prefix=""):
        return [event for event in self.all_pages("events") if event["type"].startswith(prefix)]

    def card(self, token="tok_ok"):
        return {"token": token, "provider": self.provider}

    def pay(self, amount=1000, token="tok_ok", capture="automatic", *, key="", **more):
        body = {
            "merchant": "shop",
            "amount": amount,
            "currency": "EUR",
            "card": self.card(token),
            "capture": capture,
        }
        return self.post("payments", body | more, key=key)

    def hold(self, amount=1000, token="tok_ok", **more):
        return self.pay(amount, token, "manual", **more)

    def on(self, payment, action, amount=None, *, key="", **more):
        body = {} if amount is None else {"amount": amount}
        return self.post(f"payments/{payment['id']}/{action}", body | more, key=key)

    def payment(self, payment):
        return self.get(f"payments/{payment if isinstance(payment, str) else payment['id']}")

    def funds(self, merchant="shop", currency="EUR"):
        """Held, pending, available, debt."""
        balance = self.get(f"merchants/{merchant}")["balances"].get(currency, Counter())
        return balance["held"], balance["pending"], balance["available"], balance["debt"]

    def terms(self, total=40_000, token="tok_ok", **more):
        check_in = (self.now + timedelta(days=30)).date().isoformat()
        terms = {
            "booking": "b1",
            "merchant": "shop",
            "total": total,
            "currency": "EUR",
            "card": self.card(token),
        }
        return terms | {"check_in": check_in, "time_zone": "Europe/Berlin", "parts": HALVES} | more

    def book(self, total=40_000, token="tok_ok", *, key="", **more):
        return self.post("plans", self.terms(total, token, **more), key=key)

    def plan(self, booking="b1"):
        return self.get(f"plans/{booking}")

    def buy(self, token="tok_ok", player="p1", *, key="", pack=None, **pack_details):
        body = {"pack": pack or PackFactory(**pack_details).id, "currency": "EUR", "card": self.card(token)}
        return self.post(f"wallets/{player}/purchases", body, key=key)

    def grant(self, credits, player="p1", **more):
        return self.post(f"wallets/{player}/grants", {"credits": credits} | more)

    def spend(self, price, player="p1", item="sword", **options):
        return self.post(f"wallets/{player}/spends", {"item": item, "expected_price": price}, **options)

    def wallet(self, player="p1"):
        return self.get(f"wallets/{player}")

    # Time and work

    @property
    def now(self):
        return clock.now()

    def set_clock(self, moment):
        """Jumps with no job running, as if all of Quittance had been down."""
        MovableClock(settings.SANDBOX_DIR).set(moment)

    def advance(self, to=None, **span):
        """With no arguments, only finishes the work and the webhooks in flight."""
        target = (datetime.fromisoformat(to) if isinstance(to, str) else to or self.now) + timedelta(**span)
        with patch("sandbox.advance.JOBS", {name: job for name, job in JOBS.items() if name not in self.idle_jobs}):
            advance_to(target)

    def run_job(self, name):
        with run_here():
            return JOBS[name]()

    def take_messages(self):
        """What was sent to the broker, as calls for the test to make in a worker's place."""
        calls = []
        with celery_app.connection_for_read() as broker, broker.SimpleQueue("celery", no_ack=True) as queue:
            while message := queue.queue.get(no_ack=True):
                task, arguments = celery_app.tasks[message.headers["task"]], message.payload[0]
                calls.append(lambda task=task, arguments=arguments: task.run(*arguments))
        return calls

    def work(self):
        """Does what a worker would, and nothing that beat or a webhook would."""
        while calls := self.take_messages():
            for call in calls:
                call()

    def lose_messages(self):
        for key in self.redis.scan_iter(f"{settings.REDIS_KEY_PREFIX}*"):
            if b"binding" not in key:
                self.redis.delete(key)

    # The simulator

    def sim(self, path, **body):
        connection.close()
        return tell_simulator(path, **body)

    def movements(self, token=None):
        return movements(token)

    def moved(self, token=None):
        return [(movement["kind"], movement["amount"]) for movement in self.movements(token)]

    def dispute(self, payment, amount, **more):
        dispute = self.sim(
            "disputes", provider_reference=self.payment(payment)["provider_reference"], amount=amount, **more
        )
        self.advance(seconds=2)
        return dispute["id"]

    def end_dispute(self, dispute, result):
        self.sim(f"disputes/{dispute}", result=result)
        self.advance(seconds=2)

    # The judges

    def assert_sound(self):
        """The audit is clean and, once nothing is unfinished, the ledger agrees with the providers' record."""
        assert judge.broken_invariants() == []
        self.sim("faults")
        self.sim("tick")
        assert list(ProviderEvent.objects.filter(status="failed").values_list("notice", "problem")) == []
        if not Operation.objects.filter(ended_at=None).exclude(status__in=["queued", "needs_cardholder"]).exists():
            assert judge.wrong_charges() == []
