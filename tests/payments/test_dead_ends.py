"""Every call that is stuck has a way out."""

import time
from datetime import timedelta

import pytest
import requests

from payments.models import Operation, ProviderPause
from tests.console.staff import Staff
from tests.world import at_once


def outage(world, **span):
    world.advance(minutes=5)
    world.set_clock(world.now + timedelta(**span))
    world.advance(minutes=1)
    world.sim("faults")
    world.advance(hours=1)


def test_calls_are_sent_again_once_stripe_proves_that_it_never_got_them(world):
    paid = world.pay(5000, "tok_ok-refund")
    world.advance(days=3)
    hold, released = world.hold(1000, "tok_ok-capture"), world.hold(2000)
    world.sim("faults", outage=True)
    world.on(hold, "captures", 1000), world.on(released, "cancel"), world.on(paid, "refunds", 700)
    world.post("payouts", {"merchant": "shop", "amount": 300, "currency": "EUR"})
    world.pay(400, "tok_ok-absent", cardholder_present=False)
    outage(world, hours=30)

    expected = [("capture", 400), ("capture", 1000), ("capture", 5000), ("payout", 300), ("refund", 700)]
    assert sorted(world.moved()) == expected
    assert set(Operation.objects.values_list("status", "attention")) == {("succeeded", "")}


def test_a_call_that_got_through_before_the_outage_is_not_sent_again(world):
    hold = world.hold(1000)
    world.sim("faults", lost_reply_rate=1, webhook_drop_rate=1)
    world.on(hold, "captures", 400)
    world.work()
    world.sim("faults", outage=True, webhook_drop_rate=1)
    outage(world, hours=30)
    assert (world.moved(), world.payment(hold)["operations"][1]["status"]) == ([("capture", 400)], "succeeded")


def test_a_checkout_that_never_arrived_is_not_charged_a_day_later(world):
    world.sim("faults", outage=True)
    payment = world.pay()
    outage(world, hours=30)
    assert (world.payment(payment).pick("status", "failure_code"), world.moved()) == (("failed", "not_sent"), [])


def test_staff_send_again_what_adyen_cannot_be_asked_about(world):
    world.provider = "adyen"
    payment = world.pay(1000)
    world.sim("faults", outage=True)
    refund = world.on(payment, "refunds", 400)
    staff = Staff("operator")
    assert not staff.open(Operation, refund["id"]).href("Send again")
    outage(world, days=8)
    assert world.moved() == [("capture", 1000)]

    page = Staff("finance").open(Operation, refund["id"]).click("Send again")
    page.confirm(), page.confirm()
    world.advance(minutes=1)
    assert world.moved() == [("capture", 1000), ("refund", 400)]
    assert not Operation.objects.exclude(attention="").exists()


@pytest.mark.parametrize("amount", [1000, 600])
def test_a_capture_that_staff_resolve_as_failed_leaves_the_hold(world, provider, amount):
    hold = world.hold(1000)
    world.sim("faults", outage=True)
    capture = world.on(hold, "captures", amount, final=True)
    world.work()
    Staff("finance").open(Operation, capture["id"]).click("Resolve outcome").confirm(finding="failed")
    world.sim("faults")
    world.advance(minutes=10)
    assert world.payment(hold).pick("status", "captured", "remaining") == ("authorized", 0, 1000)

    assert world.on(hold, "captures", 900, final=True).http == 201
    world.advance(minutes=1)
    assert (world.moved(), world.funds()) == ([("capture", 900)], (0, 900, 0, 0))


@pytest.mark.parametrize("increments", [1, 2])
def test_a_capture_does_not_wait_for_an_increment_whose_webhook_is_lost(world, increments):
    world.provider = "adyen"
    hold = world.hold(1000)
    world.advance()
    world.sim("faults", webhook_drop_rate=1)
    for _ in range(increments):
        world.on(hold, "increments", 500)
    world.on(hold, "captures", 800, final=True)
    world.advance(minutes=15)
    assert world.moved() == [("capture", 800)]

    world.sim("faults")
    world.advance(hours=2)
    assert (world.payment(hold).pick("captured", "remaining"), world.funds()) == ((800, 0), (0, 800, 0, 0))


def test_a_refund_does_not_wait_for_a_capture_whose_webhook_is_lost(world):
    world.provider = "adyen"
    hold = world.hold(1000)
    world.sim("faults", webhook_drop_rate=1)
    world.on(hold, "captures", 1000), world.on(hold, "refunds", 300)
    world.advance(minutes=15)
    assert world.moved() == [("capture", 1000), ("refund", 300)]


def test_checkouts_beyond_the_rate_cap_are_due_at_the_next_sweep(world, settings, monkeypatch):
    settings.PROVIDER_CALLS_PER_SECOND = {"stripe": 1}
    monkeypatch.setattr(
        "payments.operations.rate_limits.time", type("Time", (), {"sleep": float, "monotonic": time.monotonic})
    )
    payments = [world.pay() for _ in range(15)]
    waiting = [payment for payment in payments if payment["status"] == "processing"]
    assert waiting

    settings.PROVIDER_CALLS_PER_SECOND = {"stripe": 1000}
    world.lose_messages()  # And the bucket with them.
    assert world.run_job("sweep_operations") == len(waiting)
    assert len(world.moved()) == len(payments)


@pytest.mark.parametrize("obstacle", ["pause", "429"])
def test_a_checkout_that_is_unsent_after_ten_minutes_fails(world, provider, obstacle):
    if obstacle == "pause":
        ProviderPause.objects.create(provider=provider, reason="Incident")
    world.sim("faults", rate_limited_rate=1)
    payment, plan, purchase = world.pay(), world.book(), world.buy()
    world.advance(minutes=9)
    assert world.payment(payment)["status"] == "processing"
    world.advance(minutes=2)
    ProviderPause.objects.all().delete()
    world.sim("faults")
    world.advance(hours=1)

    assert world.payment(payment).pick("status", "failure_code") == ("failed", "not_sent")
    assert world.plan(plan["booking"])["status"] == "declined"
    assert (world.get(f"wallets/p1/purchases/{purchase['id']}")["status"], world.moved()) == ("failed", [])


@pytest.mark.parametrize("capture", ["automatic", "manual"])
@pytest.mark.parametrize("fault", ["rate_limited_rate", "lost_request_rate", "outage"])
def test_a_cancelled_checkout_that_never_arrived_is_never_sent(world, provider, capture, fault):
    world.sim("faults", **{fault: True if fault == "outage" else 1})
    payment = world.pay(capture=capture)
    assert (payment["status"], world.on(payment, "cancel").http) == ("processing", 200)
    world.sim("faults")
    world.advance(minutes=5)
    assert (world.payment(payment).pick("status", "authorized"), world.moved()) == (("cancelled", 0), [])


@pytest.mark.parametrize("token", ["tok_lost_reply", "tok_pending", "tok_stored_error"])
@pytest.mark.parametrize("capture", ["automatic", "manual"])
def test_a_cancelled_checkout_that_went_through_is_given_back(world, provider, token, capture):
    payment = world.pay(1000, token, capture)
    assert [reply.http for reply in at_once(*[lambda: world.on(payment, "cancel")] * 2)].count(200) >= 1
    world.advance(hours=4)

    assert world.moved() == ([("capture", 1000), ("refund", 1000)] if capture == "automatic" else [])
    assert (world.payment(payment).pick("remaining", "refundable"), world.funds()) == ((0, 0), (0, 0, 0, 0))
    assert not Operation.objects.exclude(attention="").exists()


def test_a_cancelled_checkout_cannot_be_authenticated(world, settings):
    world.sim("faults", lost_reply_rate=1)
    payment = world.pay(1000, "tok_needs_action")
    world.sim("faults")
    assert world.on(payment, "cancel")["status"] == "cancelled"
    reference = world.payment(payment)["provider_reference"]
    assert not requests.post(f"{settings.SIMULATOR_URL}/_sim/authenticate/{reference}", json={}, timeout=10).ok
