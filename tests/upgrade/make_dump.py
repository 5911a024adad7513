"""Runs a released version until it has work in flight in every product, and keeps what it stored.

    git worktree add ../released 8395711
    .venv/bin/python -m tests.upgrade.make_dump ../released tests/upgrade/0.1.0

That made `0.1.0/`, with the `pg_dump` of PostgreSQL 15. A dump is never edited or made again once later code
depends on it: a later release gets a folder of its own.

    database.sql.gz      The whole database
    simulator.jsonl.gz   The simulator's journal
    requests.json.gz     The time, and each request by its key, with the answer that a repeat of it got

Each case has a card of its own, such as `tok_ok-stripe-hold`, and the part after the first `-` is also its
request's key, its booking or its player.
"""

import gzip
import json
import re
import secrets
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sandbox import postgres, redis_server
from sandbox.processes import Supervisor, free_port
from tests.upgrade.installation import RECEIVER, SIMULATOR, Installation

START = datetime(2027, 1, 4, 12, tzinfo=UTC)


class Client:
    """Keeps every request that it sends."""

    def __init__(self, site):
        self.site, self.sent = site, {}

    def send(self, key, path, *, expect=(200, 201), **body):
        response = self.site.request("POST", path, body, key)
        assert response.status_code in expect, f"{key}: {response.text}"
        self.sent[key] = {"path": path, "body": body}
        return response.json()

    def repeat_all(self):
        for key, request in self.sent.items():
            response = self.site.request("POST", request["path"], request["body"], key)
            replayed = response.headers.get("Idempotent-Replayed")
            request.update(status=response.status_code, replayed=replayed, answer=response.json())
        return self.sent


class Cases:
    """One provider's cases. Each method is a stage, which both providers finish before the next begins."""

    def __init__(self, client, provider):
        self.client, self.site, self.provider, self.made = client, client.site, provider, {}

    def send(self, name, path, **body):
        self.made[name] = self.client.send(f"{self.provider}-{name}", path, **body)
        return self.made[name]

    def card(self, name, token):
        return {"token": f"{token}-{self.provider}-{name}", "provider": self.provider}

    def pay(self, name, amount, token="tok_ok", merchant="shop", capture="automatic", **more):
        terms = {"merchant": merchant, "amount": amount, "currency": "EUR", "capture": capture}
        self.send(name, "payments", card=self.card(name, token), **terms, **more)

    def on(self, name, action, **body):
        self.send(f"{name}-{action}", f"payments/{self.made[name]['id']}/{action}", **body)

    def book(self, name, token="tok_ok", *, days_before=2):
        self.send(
            name,
            "plans",
            booking=f"{self.provider}-{name}",
            merchant="inn",
            total=40_000,
            currency="EUR",
            card=self.card(name, token),
            check_in="2027-01-14",
            time_zone="Europe/Berlin",
            parts=[{"percent": "50", "at": "booking"}, {"percent": "50", "days_before_check_in": days_before}],
            cancellation_policy=[{"days_before_check_in": 5, "refund_percent": "100"}],
        )

    def on_plan(self, name, action, **body):
        self.send(f"{name}-{action}", f"plans/{self.provider}-{name}/{action}", **body)

    def on_wallet(self, name, step, path, **body):
        return self.send(f"{name}-{step}", f"wallets/{self.provider}-{name}/{path}", **body)

    def buy(self, name, token="tok_ok", pack="plain"):
        path = f"wallets/{self.provider}-{name}/purchases"
        self.send(name, path, pack=pack, currency="EUR", card=self.card(name, token), reference="order")

    def spend(self, name, price, **more):
        return self.on_wallet(name, f"spend-{price}", "spends", item="sword", expected_price=price, **more)

    def refund_purchase(self, name, **more):
        self.on_wallet(name, "refund", f"purchases/{self.made[name]['id']}/refund", reason="Regret", **more)

    def reference(self, name):
        made = self.made[name]
        return self.site.get(f"payments/{made.get('payment', made['id'])}")["provider_reference"]

    def dispute(self, name, amount):
        return self.site.sim("disputes", provider_reference=self.reference(name), amount=amount)["id"]

    def first_sales(self):
        self.pay("settled", 100_000)
        self.pay("settled-with-fee", 20_000, merchant="market")
        self.pay("failed-refund", 3000, "tok_refund_fails")
        self.pay("lost-dispute", 2000)
        self.pay("open-dispute", 2500)
        self.pay("declined", 1000, "tok_declined")
        self.book("active")
        self.book("past-due", "tok_ok_once", days_before=8)
        self.book("cancelled")
        self.book("refund-owed", "tok_refund_fails")
        for name in ("spender", "bonus-spent"):
            self.buy(name, pack="with-bonus")
        self.buy("debtor")
        self.buy("parked")
        self.buy("credits-back", "tok_refund_fails")

    def first_troubles(self):
        self.on("failed-refund", "refunds", amount=1000, reason="Damaged")
        self.site.sim(f"disputes/{self.dispute('lost-dispute', 2000)}", result="lost")
        self.dispute("open-dispute", 2500)
        self.on_plan("active", "changes", total=50_000)
        self.on_plan("cancelled", "cancel", reason="Ill", keep=5000)
        self.on_plan("refund-owed", "cancel")
        self.on_plan("refund-owed", "changes", total=30_000, expect=[409])
        self.spend("bonus-spent", 200)
        self.refund_purchase("bonus-spent")
        self.refund_purchase("credits-back", expected_amount=1000)
        self.spend("debtor", 700)
        self.dispute("debtor", 1000)

    def recent_sales(self):
        self.pay("unsettled", 4000, reference="order-7")
        self.pay("unsettled-with-fee", 10_000, merchant="market")
        self.pay("approval", 90_000)
        for name in ("hold", "lapsing", "released", "queued-capture", "unknown-capture", "stored-capture"):
            self.pay(name, 5000, capture="manual")
        for name in ("queued-refund", "unknown-refund", "stored-dispute", "stored-refund"):
            self.pay(name, 6000)
        self.on("hold", "increments", amount=1000)
        self.on("released", "cancel")
        self.on("unsettled", "refunds", amount=4001, expect=[409])

        expires_at = (START + timedelta(days=5)).isoformat()
        self.on_wallet("spender", "grant", "grants", credits=100, reason="Welcome", expires_at=expires_at)
        for price, result in ((10, "delivered"), (20, "failed")):
            self.on_wallet("spender", result, f"spends/{self.spend('spender', price)['id']}/delivery", result=result)
        self.on_wallet("spender", "item-refund", f"spends/{self.spend('spender', 30)['id']}/refund", reason="Bug")
        self.spend("spender", 40)
        self.spend("spender", 5000, expect=[409])
        self.spend("debtor", 1, expect=[409])
        self.on_wallet("credits-back", "freeze", "freeze", frozen=True, reason="Fraud check")
        orders = [
            {"player": f"{self.provider}-parked", "item": "shield", "expected_price": price, "idempotency_key": key}
            for key, price in (("made", 400), ("refused", 700))
        ]
        self.send("batch", "spends/batch", spends=orders)

    def news_that_is_only_stored(self):
        self.dispute("stored-dispute", 6000)
        self.site.sim("refunds", provider_reference=self.reference("stored-refund"), amount=1500)
        self.on("stored-capture", "captures", amount=5000)

    def calls_that_lose_their_replies(self):
        self.on("unknown-capture", "captures", amount=3000, final=True)
        self.on("unknown-refund", "refunds", amount=2000)

    def last_requests(self):
        self.pay("lost-reply", 7000, "tok_lost_reply", cardholder_present=False)
        self.pay("lost-request", 7100, "tok_lost_request")
        self.pay("pending", 7200, "tok_pending")
        self.pay("authenticating", 7300, "tok_needs_action")
        self.book("opening", "tok_lost_reply")
        self.buy("buying", "tok_lost_reply")
        self.on("queued-capture", "captures", amount=2000, final=True)
        self.on("queued-refund", "refunds", amount=1000)
        self.refund_purchase("parked")


def make_history(site):
    client = Client(site)
    both = [Cases(client, provider) for provider in ("stripe", "adyen")]

    def stage(step):
        for cases in both:
            step(cases)

    client.send("shop", "merchants", id="shop", name="Shop")
    market = {"fee_bps": 1000, "payout_provider": "adyen", "payout_account": "acct_ok-market"}
    client.send("market", "merchants", id="market", name="Market", **market)
    client.send("inn", "merchants", id="inn", name="Inn")
    client.send("studio", "merchants", id="studio", name="Studio")
    client.send("shop-again", "merchants", id="shop", name="Another", expect=[409])
    pack = {"merchant": "studio", "credits": 1000, "prices": {"EUR": 1000}}
    client.send("plain", "packs", id="plain", **pack)
    client.send("with-bonus", "packs", id="with-bonus", bonus_credits=200, **pack)
    stage(Cases.first_sales)
    stage(Cases.first_troubles)
    site.advance(days=3)

    # Nothing listens there, so from here on events wait for their delivery.
    unheard = f"http://127.0.0.1:{free_port()}"
    site.act("operator", "core/endpoint/", "Add endpoint", url=unheard, type_prefixes="spend.", active="on")
    client.send("transfer", "transfers", **{"from": "shop", "to": "inn"}, amount=500, currency="EUR")
    client.send("paid-out", "payouts", merchant="shop", amount=10_000, currency="EUR")
    client.send("too-much", "payouts", merchant="market", amount=1_000_000, currency="EUR", expect=[409])
    stage(Cases.recent_sales)
    site.advance()
    for cases in both:
        site.act("support", f"payments/payment/{cases.made['approval']['id']}/change/", "Refund", amount="600")

    beat = site.process("beat")
    jobs = "SELECT name, id FROM django_celery_beat_periodictask"
    site.wait_until(lambda: len(site.sql(jobs)) >= 17, beat)
    site.stop([beat])
    pages = {name: f"django_celery_beat/periodictask/{id_}/change/" for name, id_ in site.sql(jobs)}
    site.act("operator", pages["relay_events"], "Pause job")
    site.act("operator", pages["value_spends"], "Change schedule", seconds="2")

    # As if the process died each time between storing a webhook and applying it.
    site.sql("ALTER TABLE payments_providerevent ADD CONSTRAINT stall CHECK (status = 'received') NOT VALID")
    stage(Cases.news_that_is_only_stored)
    site.advance()
    site.sim("faults", lost_reply_rate=1, webhook_drop_rate=1)
    stage(Cases.calls_that_lose_their_replies)
    site.advance()
    site.sim("faults")
    site.sql("ALTER TABLE payments_providerevent DROP CONSTRAINT stall")

    stage(Cases.last_requests)
    site.act("operator", "payments/providerpause/", "Pause a provider", provider="adyen")
    client.send("queued-payout", "payouts", merchant="market", amount=30_000, currency="EUR")
    return client.repeat_all(), unheard


def main(released, target):
    with tempfile.TemporaryDirectory() as temporary, Supervisor(Path(temporary)) as servers:
        folder = Path(temporary)
        redis_url = redis_server.start(servers, port=free_port(), password=secrets.token_hex())
        database_url = postgres.start(servers, folder / "server", port=free_port(), password=secrets.token_hex())
        with Installation(released, folder, database_url, redis_url) as site:
            site.clock.set(START)
            site.command("migrate")
            site.command("prepare_sandbox")
            site.serve()
            sent, unheard = make_history(site)
            site.command("audit")
        options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "--exclude-table-data=django_session"]
        dump = subprocess.check_output(["pg_dump", *options, database_url], text=True)
        files = {
            "database.sql": re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump),  # Only psql knows these lines.
            "simulator.jsonl": (folder / "simulator.jsonl").read_text(),
            "requests.json": json.dumps({"now": site.clock.now().isoformat(), "requests": sent}, indent=1),
        }
    target.mkdir(exist_ok=True)
    for name, text in files.items():
        portable = text.replace(site.simulator_url, SIMULATOR).replace(unheard, RECEIVER)
        (target / f"{name}.gz").write_bytes(gzip.compress(portable.encode(), mtime=0))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
