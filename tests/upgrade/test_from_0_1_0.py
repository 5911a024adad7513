"""What 0.1.0 stored opens whole. `make_dump.py` tells how each case got to where it is."""

import gzip
import json
import os
from collections import defaultdict
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from django.conf import settings

from sandbox import cluster
from tests.upgrade.installation import RECEIVER, SIMULATOR, Installation

PROVIDERS = ("stripe", "adyen")
# All that each case's card has paid and got back once its work is finished, at either provider.
SHOP = {
    "settled": [("capture", 100_000)],
    "unsettled": [("capture", 4000)],
    "failed-refund": [("capture", 3000), ("refund", 1000), ("refund_failed", 1000)],
    "lost-dispute": [("capture", 2000), ("chargeback", 2000)],
    "open-dispute": [("capture", 2500), ("chargeback", 2500), ("chargeback_reversed", 2500)],
    "approval": [("capture", 90_000), ("refund", 60_000)],
    "hold": [("capture", 6000)],
    "queued-capture": [("capture", 2000)],
    "unknown-capture": [("capture", 3000)],
    "stored-capture": [("capture", 5000)],
    "queued-refund": [("capture", 6000), ("refund", 1000)],
    "unknown-refund": [("capture", 6000), ("refund", 2000)],
    "stored-refund": [("capture", 6000), ("refund", 1500)],
    "stored-dispute": [("capture", 6000), ("chargeback", 6000)],
    "lost-reply": [("capture", 7000)],
    "lost-request": [("capture", 7100)],
    "pending": [("capture", 7200)],
    "authenticating": [("capture", 7300)],
}
MARKET = {"settled-with-fee": [("capture", 20_000)], "unsettled-with-fee": [("capture", 10_000)]}
INN = {
    "active": [("capture", 20_000), ("capture", 30_000)],
    "opening": [("capture", 20_000), ("capture", 20_000)],
    "past-due": [("capture", 20_000)],
    "new-card": [("capture", 20_000)],
    "cancelled": [("capture", 20_000), ("refund", 15_000)],
    "refund-owed": [("capture", 20_000), ("refund", 20_000), ("refund_failed", 20_000)],  # It waits for staff.
}
STUDIO = {
    "spender": [("capture", 1000)],
    "buying": [("capture", 1000)],
    "bonus-spent": [("capture", 1000), ("refund", 1000)],
    "parked": [("capture", 1000), ("refund", 600)],
    "credits-back": [("capture", 1000), ("refund", 1000), ("refund_failed", 1000)],
    "debtor": [("capture", 1000), ("chargeback", 1000), ("chargeback_reversed", 1000)],
}
STRIPE_DISPUTE_FEE = 1500


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.events = []
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(tmp_path, receiver):
    """Today's code, not yet started, on what 0.1.0 left. `asked` holds the requests that 0.1.0 answered."""
    with (
        cluster.new_database(os.environ["DATABASE_URL"]) as database_url,
        Installation(settings.BASE_DIR, tmp_path, database_url, os.environ["REDIS_URL"]) as site,
    ):

        def read(name):
            text = gzip.decompress((Path(__file__).parent / "0.1.0" / f"{name}.gz").read_bytes()).decode()
            receiver_url = f"http://127.0.0.1:{receiver.server_port}"
            return text.replace(SIMULATOR, site.simulator_url).replace(RECEIVER, receiver_url)

        site.sql(read("database.sql"))
        (tmp_path / "simulator.jsonl").write_text(read("simulator.jsonl"))
        kept = json.loads(read("requests.json"))
        site.stopped_at, site.asked = datetime.fromisoformat(kept["now"]), kept["requests"]
        yield site


def test_it_migrates_keeps_its_keys_and_finishes_its_work(site, receiver):
    site.clock.set(site.stopped_at)
    site.command("migrate")
    site.command("audit")
    site.serve()
    site.clock.set(site.stopped_at)  # However long all that took, no deadline has come nearer.

    repeat_every_request(site)
    finish_the_work(site)

    check_cards(site)
    check_payments(site)
    check_merchants(site)
    check_plans(site)
    check_wallets(site)
    check_deliveries(site, receiver)
    check_schedules(site)
    site.command("audit")


def made(site, provider, case):
    return site.asked[f"{provider}-{case}"]["answer"]


def pick(record, *names):
    return tuple(record[name] for name in names)


def without_new_fields(now, before):
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: without_new_fields(value, before[name]) for name, value in now.items() if name in before}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(without_new_fields, now, before))
    return now


def repeat_every_request(site):
    def state():
        tables = ("ledger_entry", "payments_operation", "core_event", "core_request")
        return site.movements(), [site.sql(f"SELECT count(*) FROM {table}") for table in tables]

    before = state()
    for key, first in site.asked.items():
        response = site.request("POST", first["path"], first["body"], key)
        expected = first["answer"] if first["status"] < 400 else {"code": first["answer"]["code"]}
        answer = without_new_fields(response.json(), expected)
        again = key, response.status_code, response.headers.get("Idempotent-Replayed"), answer
        assert again == (key, first["status"], first["replayed"], expected)
    assert state() == before


def finish_the_work(site):
    # New terms reach neither the unsettled payments nor the queued payout.
    site.post("merchants/market/settings", fee_bps=2000, payout_account="acct_ok-another")
    site.advance(minutes=1)
    assert site.get(f"payouts/{site.asked['queued-payout']['answer']['id']}")["status"] == "processing"
    assert site.get(f"payments/{made(site, 'adyen', 'lost-request')['id']}")["status"] == "processing"
    site.act("operator", "payments/providerpause/adyen/change/", "Resume provider")

    for (request,) in site.sql("SELECT id FROM console_staffaction WHERE status = 'requested'"):
        site.act("finance", f"console/staffaction/{request}/change/", "Approve")
    for provider in PROVIDERS:
        site.post(f"payments/{made(site, provider, 'hold')['id']}/captures", amount=6000)
        site.sim(made(site, provider, "authenticating")["action"]["redirect_url"].partition("/_sim/")[2])
        assert site.get(f"plans/{provider}-past-due")["status"] == "past_due"
        site.post(
            f"plans/{provider}-past-due/changes", card={"token": f"tok_ok-{provider}-new-card", "provider": provider}
        )
        assert pick(site.get(f"wallets/{provider}-debtor"), "debt", "blocked") == (700, True)
        for payment in (made(site, provider, "open-dispute")["id"], made(site, provider, "debtor")["payment"]):
            [dispute] = site.get(f"payments/{payment}")["disputes"]
            site.sim(f"disputes/{dispute['provider_reference']}", result="won")
    site.advance(days=8)


def check_cards(site):
    moved = defaultdict(list)
    for movement in site.movements():
        moved[movement["token"].partition("-")[2]].append(pick(movement, "kind", "amount"))
    cards = SHOP | MARKET | INN | STUDIO
    assert moved == {f"{provider}-{case}": cards[case] for provider in PROVIDERS for case in cards} | {
        "": [("payout", 10_000)],
        "market": [("payout", 30_000)],
    }


def net(movements):
    return sum(-amount if kind in ("refund", "chargeback") else amount for kind, amount in movements)


def check_payments(site):
    for provider in PROVIDERS:
        for case, movements in (SHOP | MARKET).items():
            payment = site.get(f"payments/{made(site, provider, case)['id']}")
            kept = payment["captured"] - payment["refunded"] - payment["disputed"]
            assert (case, payment["status"], kept) == (case, "captured", net(movements))
        for case, status in {"declined": "declined", "released": "cancelled", "lapsing": "expired"}.items():
            assert site.get(f"payments/{made(site, provider, case)['id']}")["status"] == status
    assert site.sql("SELECT kind, status FROM payments_operation WHERE ended_at IS NULL") == []
    assert site.sql("SELECT notice, problem FROM payments_providerevent WHERE status <> 'applied'") == []
    flagged = site.sql("SELECT kind, status, merchant_id FROM payments_operation WHERE attention <> '' ORDER BY 3")
    assert flagged == [("refund", "failed", merchant) for merchant in ("inn", "shop", "studio") for _ in PROVIDERS]


def check_merchants(site):
    def sales(cards):
        return len(PROVIDERS) * sum(map(net, cards.values()))

    payout, transfer = 10_000, 500
    for merchant, available in {
        "shop": sales(SHOP) - 3 * STRIPE_DISPUTE_FEE - payout - transfer,
        "market": sales(MARKET) * 9 // 10 - 30_000,
        "inn": sales(INN) + transfer,
        "studio": sales(STUDIO) - STRIPE_DISPUTE_FEE,
    }.items():
        funds = site.get(f"merchants/{merchant}")["balances"]["EUR"]
        assert (merchant, *pick(funds, "held", "pending", "available", "debt")) == (merchant, 0, 0, available, 0)


def check_plans(site):
    for provider in PROVIDERS:
        for case, figures in {
            "active": ("paid", 50_000, 0, 0, 0),
            "opening": ("paid", 40_000, 0, 0, 0),
            "past-due": ("paid", 40_000, 0, 0, 0),
            "cancelled": ("cancelled", 20_000, 15_000, 0, 0),
            "refund-owed": ("cancelled", 20_000, 20_000, 20_000, 0),
        }.items():
            plan = site.get(f"plans/{provider}-{case}")
            assert (case, *pick(plan, "status", "paid", "refunded", "refund_owed", "open")) == (case, *figures)


def check_wallets(site):
    for provider in PROVIDERS:
        for case, figures in {
            "spender": (1000, 200, 0, 0, False),  # What was left of its grant has lapsed.
            "buying": (1000, 0, 0, 0, False),
            "bonus-spent": (0, 0, 0, 0, False),
            "parked": (0, 0, 0, 0, False),
            "credits-back": (1000, 0, 0, 0, True),
            "debtor": (300, 0, 0, 0, False),
        }.items():
            wallet = site.get(f"wallets/{provider}-{case}")
            assert (case, *pick(wallet, "paid", "free", "parked", "debt", "frozen")) == (case, *figures)


def check_deliveries(site, receiver):
    heard = {(event["type"], event["data"]["id"]) for event in receiver.events}
    for provider in PROVIDERS:
        waiting = made(site, provider, "spender-spend-40")["id"]
        assert {("spend.created", waiting), ("spend.undelivered", waiting)} <= heard


def check_schedules(site):
    """Staff paused `relay_events`, and set the hourly `value_spends` to two seconds."""
    site.sql("DELETE FROM core_jobrun")
    site.process("worker")
    beat = site.process("beat")

    def jobs_run():
        return {name for (name,) in site.sql("SELECT name FROM core_jobrun WHERE succeeded_at IS NOT NULL")}

    site.wait_until(lambda: {"value_spends", "sweep_operations"} <= jobs_run(), beat)
    assert "relay_events" not in jobs_run()
    assert site.sql("SELECT name FROM django_celery_beat_periodictask WHERE NOT enabled") == [("relay_events",)]
