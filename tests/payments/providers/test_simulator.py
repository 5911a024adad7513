import csv
import io
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
import requests

from payments.providers.base import Kind, Result
from sandbox.simulator.thread import running
from tests.payments.providers.rig import SECRET, Rig, adyen_only, listening, stripe_only


def eventually(condition):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    pytest.fail("It never happened.")


@contextmanager
def process_until_killed(data_dir, receiver):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--data-dir={data_dir}", f"--port={port}", f"--webhook-url={receiver.url}", "--hold-webhooks"]
    with subprocess.Popen(
        [sys.executable, "-m", "sandbox.simulator", *options],
        env=os.environ | {"SIMULATOR_SECRET": SECRET},
        cwd=Path(__file__).parents[3],
    ) as process:
        try:
            eventually(lambda: requests.get(f"http://127.0.0.1:{port}/_sim/movements").ok)
            yield Rig("stripe", f"http://127.0.0.1:{port}", data_dir, receiver)
        finally:
            process.kill()


def test_keys_money_webhooks_and_timers_survive_a_kill(tmp_path):
    with listening() as receiver:
        with process_until_killed(tmp_path, receiver) as rig:
            charge, lost = rig.charge("tok_refund_fails"), rig.charge("tok_lost_request", 700)
            payment = rig.finish(charge)
            rig.provider.send(rig.change(Kind.REFUND, payment, 300))
            rig.provider.send(lost)
        with (tmp_path / "simulator.jsonl").open("ab") as journal:
            journal.write(b'[{"type":"Paym')
        with process_until_killed(tmp_path, receiver) as rig:
            assert rig.provider.send(charge) == payment
            assert [notice.reversal for notice in rig.notices(days=1)] == [False, True]
            assert rig.provider.send(lost).result is Result.SUCCEEDED
        with running(tmp_path, SECRET, receiver.url) as url:
            moved = Rig("stripe", url, tmp_path, receiver).moved()
    assert moved == [("capture", 1000), ("refund", 300), ("refund_failed", 300), ("capture", 700)]


def test_left_to_itself_it_delivers_and_does_what_falls_due(tmp_path):
    with listening() as receiver, running(tmp_path, SECRET, receiver.url, hold_webhooks=False) as url:
        rig = Rig("adyen", url, tmp_path, receiver)
        rig.provider.send(rig.hold())
        rig.clock.move_to(rig.clock.now() + timedelta(days=8))
        eventually(lambda: len(receiver.received) == 2)
        rig.control("disputes", provider_reference=rig.provider.send(rig.charge()).reference, amount=100)
        assert rig.delivered()[-1].status == "open"
        assert rig.post("reset").status_code == 403


def test_an_unacknowledged_webhook_comes_again_later_as_the_same_notice(rig):
    rig.provider.send(rig.charge())
    rig.receiver.status = 500
    [first] = rig.notices()
    assert datetime.fromisoformat(rig.control("tick")["next_due_at"]) > first.occurred_at
    rig.receiver.status = 200
    assert rig.notices(minutes=1)[-1] == first
    assert rig.control("tick") == {"next_due_at": None}


@pytest.mark.parametrize(("fault", "now", "later"), [("drop", 0, 1), ("duplicate", 2, 0), ("reorder", 0, 1)])
def test_webhook_faults(rig, fault, now, later):
    rig.control("faults", **{f"webhook_{fault}_rate": 1})
    rig.provider.send(rig.charge())
    assert len(rig.notices()) == now
    rig.control("faults")
    assert len(rig.notices(minutes=1)) == later


def test_a_card_can_charge_its_capture_back_a_day_later(rig):
    rig.finish(rig.charge("tok_chargeback"))
    assert rig.notices(days=1)[-1].status == "open"
    assert rig.moved() == [("capture", 1000), ("chargeback", 1000)]


def test_an_outage_can_strike_one_provider(rig):
    rig.control("faults", outage=True, provider="adyen")
    expected = {"stripe": Result.SUCCEEDED, "adyen": Result.UNKNOWN}[rig.name]
    assert rig.provider.send(rig.charge()).result is expected


def test_a_later_report_holds_the_earlier_one_and_adds_up(rig):
    def report():
        return list(csv.DictReader(io.StringIO(requests.get(f"{rig.url}/_sim/reports/{rig.name}").text)))

    payment = rig.finish(rig.charge(amount=10_000))
    earlier = report()
    rig.finish(rig.change(Kind.REFUND, payment, 1000))
    dispute = rig.control("disputes", provider_reference=payment.reference, amount=2000)
    for result in ("won", "lost"):
        rig.control(f"disputes/{dispute['id']}", result=result)
    rig.finish(rig.call(Kind.PAYOUT, 3000, payout_account="acct_ok"))
    rows = report()
    assert (rows[:1], len(rows)) == (earlier, 6 if rig.name == "stripe" else 5)  # Adyen reports payouts apart.
    if rig.name == "stripe":
        assert (rows[0]["source_id"], rows[0]["payment_intent_id"]) == (
            payment.charge_reference,
            payment.reference,
        )
        assert sum(Decimal(row["net"]) for row in rows) == Decimal("22.10")
    else:
        assert (rows[0]["Psp Reference"], rows[4]["Type"]) == (payment.reference, "SecondChargeback")
        assert sum(Decimal(row["Net Credit (NC)"] or 0) - Decimal(row["Net Debit (NC)"] or 0) for row in rows) == 68


@stripe_only
def test_a_report_can_name_each_payments_operation(rig):
    rig.finish(charge := rig.charge())
    report = requests.get(f"{rig.url}/_sim/reports/stripe?column=payment_metadata[quittance_operation]").text
    assert report.splitlines()[1].endswith(f",{charge.key}")


@stripe_only
def test_bad_input_to_a_control_endpoint_is_explained(rig):
    held, paid = rig.finish(rig.hold()).reference, rig.finish(rig.charge()).reference
    for path, body, status, words in [
        ("faults", {"latency": 5}, 400, "latency_ms"),
        ("faults", {"error_rate": 2}, 400, "error_rate"),
        ("disputes", {"provider_reference": paid, "amount": 0}, 400, "amount"),
        ("disputes", {"provider_reference": "pi_none", "amount": 1}, 404, "provider_reference"),
        ("disputes", {"provider_reference": held, "amount": 1}, 409, "captured"),
        ("disputes/du_none", {"result": "won"}, 404, "dispute"),
        ("refunds", {"provider_reference": paid, "amount": 1001}, 409, "exceeds_captured"),
        (f"authenticate/{paid}", {}, 409, "cardholder"),
    ]:
        response = rig.post(path, **body)
        assert (response.status_code, words in response.json()["error"]) == (status, True)
    assert requests.post(f"{rig.url}/_sim/faults", data=b"{").status_code == 400
    assert requests.get(f"{rig.url}/_sim/reports/other").status_code == 404
    assert rig.moved() == [("capture", 1000)]


@stripe_only
def test_stripe_refuses_an_unknown_parameter(rig):
    form = {"amount": 100, "currency": "eur", "payment_method": "tok_ok", "confirm": "true", "colour": "red"}
    headers = {"Authorization": f"Bearer {rig.settings['api_key']}"}
    response = requests.post(f"{rig.settings['url']}/v1/payment_intents", form, headers=headers)
    assert (response.status_code, "colour" in response.text) == (400, True)


@adyen_only
def test_adyen_refuses_an_over_long_key(rig):
    headers = {"X-API-Key": rig.settings["api_key"], "Idempotency-Key": "k" * 65}
    response = requests.post(f"{rig.settings['checkout_url']}/payments", json={}, headers=headers)
    assert (response.status_code, "too long" in response.text) == (400, True)


def test_the_dashboard_refuses_what_a_provider_would(rig):
    held, paid = ({"provider_reference": rig.finish(call).reference} for call in (rig.hold(), rig.charge()))
    dispute = f"disputes/{rig.control('disputes', amount=500, **paid)['id']}"
    for path, body, status in [
        ("captures", held | {"amount": 1001}, 409),
        ("captures", held | {"amount": 0}, 400),
        ("captures", paid, 409),
        ("captures", {"provider_reference": "unheard-of"}, 404),
        ("cancels", paid, 409),
        ("adjustments", paid | {"amount": 2000}, 409),
        ("transfer-reversals", paid | {"amount": 1}, 404),
        (dispute, {"result": "expired"}, 409),
        (dispute, {"result": "lost", "returned": 500}, 409),
        (f"{dispute}/stages", {"event": "CHARGEBACK"}, 400),
        ("payments", {"provider": rig.name, "amount": 100, "currency": "eur"}, 400),
        ("cards", {"provider": rig.name, "token": "tok_unheard_of"}, 400),
    ]:
        response = rig.post(path, **body)
        assert (response.status_code, bool(response.json()["error"])) == (status, True), (path, body)
    assert rig.moved() == [("capture", 1000), ("chargeback", 500)]
