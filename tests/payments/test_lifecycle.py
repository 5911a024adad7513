import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import requests

from core.db import merging
from payments.models import Operation, RiskRule
from tests.world import at_once

FIGURES = ("status", "authorized", "captured", "remaining", "refunded")


def test_a_hold_grows_is_captured_in_parts_and_releases_the_rest(world, provider):
    payment = world.hold(1000)
    assert (payment.pick(*FIGURES), world.funds()) == (("authorized", 1000, 0, 1000, 0), (1000, 0, 0, 0))
    world.on(payment, "increments", 500)
    world.advance()

    assert world.on(payment, "captures", 600).pick("captured", "remaining") == (600, 900)
    assert world.on(payment, "captures", 901)["code"] == "exceeds_hold"
    world.on(payment, "captures", 300, final=True)
    world.advance()

    assert world.payment(payment).pick(*FIGURES) == ("captured", 1500, 900, 0, 0)
    assert {operation["status"] for operation in world.payment(payment)["operations"]} == {"succeeded"}
    assert (world.moved(), world.funds()) == ([("capture", 600), ("capture", 300)], (0, 900, 0, 0))
    assert world.on(payment, "captures", 1)["code"] == "exceeds_hold"


def test_a_worker_finishes_captures_in_order(world):
    payment = world.hold(1000)
    world.on(payment, "captures", 100), world.on(payment, "captures", 200)
    assert world.moved() == []
    world.work()

    assert world.moved() == [("capture", 100), ("capture", 200)]
    assert [step["type"] for step in world.payment(payment)["history"]] == [
        "payment.authorized",
        *["capture.requested"] * 2,
        *["capture.succeeded"] * 2,
    ]
    assert all(step["provider_reference"] for step in world.payment(payment)["history"] if "succeeded" in step["type"])


@pytest.mark.parametrize(("captured", "status"), [(0, "cancelled"), (600, "captured")])
def test_a_cancel_releases_what_remains(world, provider, captured, status):
    payment = world.hold(1000)
    if captured:
        world.on(payment, "captures", captured)
    cancelled = world.on(payment, "cancel")
    world.advance()

    assert (cancelled.http, *cancelled.pick("status", "remaining", "released")) == (200, status, 0, 1000 - captured)
    assert world.payment(payment)["operations"][-1]["status"] == "succeeded"
    assert world.funds() == (0, captured, 0, 0)
    assert world.on(payment, "cancel")["code"] == "no_authorization"


def test_a_hold_expires(world, provider):
    untouched, part_taken = world.hold(1000), world.hold(1000)
    world.on(part_taken, "captures", 600)
    world.advance(days=6)
    assert world.funds() == (1400, 0, 600, 0)
    world.advance(days=2)

    assert [world.payment(payment)["status"] for payment in (untouched, part_taken)] == ["expired", "captured"]
    assert world.funds() == (0, 0, 600, 0)
    assert world.on(untouched, "captures", 100)["code"] == "no_authorization"


def test_an_increment_waits_a_moment_for_the_capture_ahead_and_for_its_webhook(world, provider, settings, monkeypatch):
    settings.INCREMENT_WAIT_SECONDS = 600
    meanwhile = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: (world.work(), world.sim("tick")))
    monkeypatch.setattr("payments.api.payments.time", meanwhile)
    payment = world.hold(1000)
    world.on(payment, "captures", 600)
    assert world.on(payment, "increments", 500).pick("status", "authorized", "remaining") == ("succeeded", 1500, 900)


def test_an_increment_that_is_answered_after_the_last_capture_is_released_at_the_provider(world):
    world.provider = "adyen"
    payment = world.hold(700)
    assert world.on(payment, "increments", 400, key="k").pick("status", "authorized") == ("processing", 700)
    world.on(payment, "captures", 700)
    world.advance()

    assert world.on(payment, "increments", 400, key="k")["status"] == "succeeded"
    payment = world.payment(payment)
    assert payment.pick(*FIGURES) == ("captured", 1100, 700, 0, 0)
    assert [payment["operations"][-1][name] for name in ("kind", "amount", "status")] == ["cancel", 400, "succeeded"]


def test_a_refused_increment_leaves_the_hold(world, provider):
    payment = world.hold(1000, "tok_increment_refused")
    world.on(payment, "increments", 500)
    world.advance()
    assert world.payment(payment).pick(*FIGURES) == ("authorized", 1000, 0, 1000, 0)


def test_where_only_one_capture_is_allowed_it_must_be_final(world):
    payment = world.hold(1000, "tok_single_capture")
    assert payment["multicapture"] is False
    assert world.on(payment, "captures", 400)["code"] == "final_capture_required"
    world.on(payment, "captures", 400, final=True)
    world.advance()
    assert world.moved() == [("capture", 400)]


def test_one_hold_is_not_captured_twice(world, provider):
    payment = world.hold(5000)
    replies = at_once(*[lambda: world.on(payment, "captures", 5000)] * 2)
    world.advance()
    assert (sorted(reply.http for reply in replies), world.moved()) == ([201, 409], [("capture", 5000)])


def test_parallel_refunds_never_exceed_the_capture(world, provider):
    payment = world.hold(10_000)
    world.on(payment, "captures", 8000)
    replies = at_once(*[lambda: world.on(payment, "refunds", 4500)] * 2)

    assert sorted(reply.get("code", "") for reply in replies) == ["", "exceeds_captured"]
    assert world.on(payment, "refunds", 3501)["code"] == "exceeds_captured"
    assert world.on(payment, "refunds", 3500).http == 201
    world.advance()
    assert world.moved() == [("capture", 8000), ("refund", 4500), ("refund", 3500)]


@pytest.mark.parametrize("token", ["tok_refund_fails", "tok_refund_reversed"])
@pytest.mark.parametrize("days_before_refund", [0, 3])
def test_a_refund_that_fails_days_later_is_reversed(world, provider, token, days_before_refund):
    payment = world.pay(7500, token)
    world.advance(days=days_before_refund)
    refund = world.on(payment, "refunds", 3000)
    world.advance()
    assert world.payment(payment)["refundable"] == 4500
    world.advance(days=4)

    assert world.payment(payment).pick("refunded", "refundable") == (0, 7500)
    assert world.funds() == (0, 0, 7500, 0)
    assert Operation.with_id(refund["id"]).get().attention == "refund_owed"


@pytest.mark.parametrize("capture", ["manual", "automatic"])
@pytest.mark.parametrize(("token", "kept"), [("tok_capture_fails", 0), ("tok_recaptured", 1000)])
def test_a_capture_that_fails_days_later_is_reversed_with_its_refunds(world, capture, token, kept):
    world.provider = "adyen"
    payment = world.pay(1000, token, capture)
    if capture == "manual":
        world.on(payment, "captures", 1000)
    world.on(payment, "refunds", 300)
    world.advance(hours=30)
    assert world.payment(payment).pick(*FIGURES) == ("failed", 1000, 0, 0, 0)
    assert world.funds() == (0, 0, 0, 0)

    world.advance(days=5)
    assert (world.payment(payment)["captured"], world.funds()) == (kept, (0, 0, kept, 0))


def test_refunds_that_wait_behind_a_capture_fail_with_it(world, provider):
    payment = world.hold(1000)
    world.on(payment, "captures", 1000), world.on(payment, "refunds", 300)
    world.set_clock(world.now.replace(day=20))  # The hold lapses at the provider before a worker comes.
    world.sim("tick")
    world.advance()

    assert [operation["status"] for operation in world.payment(payment)["operations"][1:]] == ["failed"] * 2
    assert (world.moved(), world.funds()) == ([], (0, 0, 0, 0))


def test_a_refund_made_at_the_dashboard_is_booked(world, provider):
    payment = world.pay(1000)
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=250)
    world.advance()
    assert (world.payment(payment)["refunded"], world.funds()) == (250, (0, 750, 0, 0))


@pytest.mark.parametrize("token", ["tok_needs_action", "tok_needs_action_unnamed"])
@pytest.mark.parametrize("ending", ["passed", "failed", "cancel", "wait"])
def test_a_payment_that_needs_the_cardholder_always_ends(world, provider, token, ending):
    payment = world.pay(1000, token)
    assert (payment["status"], world.funds()) == ("requires_action", (0, 0, 0, 0))
    if ending == "cancel":
        world.on(payment, "cancel")
    elif ending != "wait":
        requests.post(payment["action"]["redirect_url"], json={"result": ending}, timeout=10).raise_for_status()
    world.advance(hours=25)

    status = {"passed": "captured", "failed": "declined", "cancel": "cancelled", "wait": "expired"}[ending]
    assert world.payment(payment).pick("status", "action") == (status, None)
    assert world.moved() == ([("capture", 1000)] if ending == "passed" else [])


def test_a_blocked_payment_reaches_neither_provider_nor_ledger(world):
    RiskRule.objects.create(kind="blocked_card", subject="tok_ok-stolen")
    RiskRule.objects.create(kind="velocity", limit=2, merchant=world.merchant)
    world.pay(token="tok_declined"), world.pay(token="tok_declined")

    blocked = [world.pay(10**7 + 1), world.pay(token="tok_ok-stolen"), world.pay(token="tok_declined")]
    assert [payment.pick("status", "failure_code", "operations") for payment in blocked] == [
        ("blocked", rule, []) for rule in ("amount_cap", "blocked_card", "velocity")
    ]
    assert (world.moved(), world.funds()) == ([], (0, 0, 0, 0))
    assert world.on(world.hold(10**7), "increments", 1)["code"] == "blocked"
    world.advance(hours=1)
    assert world.pay(token="tok_declined")["status"] == "declined"


def test_payments_in_one_instant_count_each_other(world, settings, monkeypatch):
    monkeypatch.setattr(merging, "TURN_SECONDS", 0)  # The workers overlap, as those of two processes do.
    settings.CARD_PAYMENTS_PER_HOUR = 1
    assert sorted(paid["status"] for paid in at_once(*[world.pay] * 12)) == ["blocked"] * 11 + ["captured"]


def test_a_customer_named_like_a_currency_does_not_get_that_currencys_cap(world):
    RiskRule.objects.create(kind="amount_cap", subject="JPY", limit=10**9)
    assert world.pay(10**8, card={"token": "tok_ok", "customer": "JPY"})["status"] == "blocked"


def test_the_cards_provider_wins_over_the_merchants_and_keeps_the_payment(world):
    world.post("merchants/shop/settings", {"providers": {"EUR": "adyen"}})
    unnamed = {"token": "tok_ok"}
    payments = [world.hold(card=unnamed), world.hold(card=unnamed, currency="USD"), world.hold()]
    assert [payment["provider"] for payment in payments] == ["adyen", "stripe", "stripe"]

    world.post("merchants/shop/settings", {"providers": {}})
    world.on(payments[0], "captures", 1000)
    world.advance()
    assert [movement["provider"] for movement in world.movements()] == ["adyen"]


@pytest.mark.parametrize("currency", ["JPY", "KWD", "ISK", "CLP", "IDR", "MGA", "UGX"])
def test_an_amount_means_the_same_at_the_provider(world, provider, currency):
    assert world.pay(123_400, currency=currency)["status"] == "captured"
    assert [(movement["amount"], movement["currency"]) for movement in world.movements()] == [(123_400, currency)]


def test_a_lost_answer_is_found_by_the_clients_reference(world):
    longest = "".join(chr(0x4E00 + number**3 % 20_011) for number in range(1000))  # 3,000 bytes that do not compress.
    payments = {reference: world.pay(reference=reference) for reference in ("order 7", "Order 7", longest)}
    for reference, payment in payments.items():
        assert [row["id"] for row in world.get(f"payments?reference={quote(reference)}")["results"]] == [payment["id"]]


def test_a_plans_or_a_purchases_payment_can_be_read_but_not_changed(world):
    for payment_id in (world.buy()["payment"], world.book()["charges"][0]["attempts"][0]["payment"]):
        assert world.on(world.payment(payment_id), "refunds", 100)["code"] == "managed_payment"
