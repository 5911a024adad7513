from datetime import timedelta
from unittest.mock import patch

import pytest
import requests
from django.db import connections

from core.db.transaction import locking
from core.models import FailedJobItem, Subledger
from payments.models import Operation, ProviderPause
from payments.operations import claims, findings, rate_limits, replies, runner
from tests.transactions import on_record
from tests.world import at_once


def test_a_lost_reply_is_unknown_and_is_repeated_under_the_same_key(world, provider):
    """The webhooks are lost too."""
    world.sim("faults", webhook_drop_rate=1)
    payment = world.pay(12_000, "tok_lost_reply")
    assert (payment["status"], world.funds()) == ("processing", (0, 0, 0, 0))
    world.advance(seconds=10)

    assert world.payment(payment)["status"] == "captured"
    assert [movement["key"] for movement in world.movements()] == [payment["operations"][0]["id"]]


def test_an_outage_or_a_rate_limit_only_delays_a_payment(world, provider):
    for faults in ({"outage": True}, {"rate_limited_rate": 1}):
        world.sim("faults", **faults)
        payment = world.pay(cardholder_present=False)
        world.advance(minutes=20)
        assert world.payment(payment).pick("status", "provider") == ("processing", provider)
        world.sim("faults")
        world.advance(minutes=5)
        assert world.payment(payment)["status"] == "captured"
    assert len(world.moved()) == 2


def test_a_429_on_a_repeat_leaves_the_outcome_unknown(world, provider):
    world.sim("faults", rate_limited_rate=1)
    turned_away = world.pay()
    world.sim("faults", webhook_drop_rate=1)
    lost = world.pay(token="tok_lost_reply")
    world.sim("faults", webhook_drop_rate=1, rate_limited_rate=1)
    world.advance(minutes=1)

    statuses = [Operation.objects.get(payment=payment["id"]).status for payment in (turned_away, lost)]
    assert statuses == ["queued", "unknown"]


def test_once_the_provider_may_have_forgotten_the_key_nothing_is_sent_blind(world):
    world.provider = "adyen"
    payment = world.pay(token="tok_lost_request")
    world.set_clock(world.now + timedelta(days=8))
    world.advance(days=2)

    operation = Operation.objects.get()
    assert (operation.status, world.moved()) == ("unknown", [])
    assert operation.attention == "no_outcome"
    with locking(Subledger.of(operation.id)) as tx:
        operation = tx.get(Operation, operation.id)
        findings.resolve(tx, operation, succeeded=False, reference="", reason="Not in the dashboard")
    assert world.payment(payment)["status"] == "declined"


def test_stripe_is_asked_about_a_call_whose_key_it_has_forgotten(world):
    world.sim("faults", webhook_drop_rate=1)
    payment = world.pay(token="tok_lost_reply")
    world.set_clock(world.now + timedelta(days=2))
    world.run_job("sweep_operations")
    assert (world.payment(payment)["status"], world.moved()) == ("captured", [("capture", 1000)])


def test_a_success_that_arrives_after_a_person_said_failed_is_booked_and_flagged(world, provider):
    payment = world.pay(token="tok_lost_reply")
    with locking(Subledger.of(payment["operations"][0]["id"])) as tx:
        operation = tx.get(Operation, payment["operations"][0]["id"])
        findings.resolve(tx, operation, succeeded=False, reference="", reason="Could not find it")
    world.advance()

    assert (world.payment(payment)["status"], world.funds()) == ("captured", (0, 1000, 0, 0))
    assert Operation.objects.get().attention == "late_success"


@pytest.mark.parametrize("capture", ["manual", "automatic"])
def test_a_decline_that_arrives_after_a_person_said_succeeded_undoes_it(world, provider, capture):
    payment = world.pay(1000, "tok_needs_action", capture)
    with locking(Subledger.of(payment["operations"][0]["id"])) as tx:
        operation = tx.get(Operation, payment["operations"][0]["id"])
        findings.resolve(tx, operation, succeeded=True, reference="", reason="The guest says that it went through")
    assert sum(world.funds()) == 1000
    requests.post(payment["action"]["redirect_url"], json={"result": "failed"}, timeout=10).raise_for_status()
    world.advance()

    assert (world.payment(payment)["status"], world.funds()) == ("failed", (0, 0, 0, 0))


@pytest.mark.parametrize(("captured", "remaining"), [(100, 900), (1000, 0)])
def test_a_refusal_takes_back_an_increment_that_a_person_said_succeeded(world, captured, remaining):
    world.provider = "adyen"
    payment = world.hold(1000, "tok_increment_refused")
    asked = world.on(payment, "increments", 500)
    with locking(Subledger.of(asked["id"])) as tx:
        increment = tx.get(Operation, asked["id"])
        findings.resolve(tx, increment, succeeded=True, reference="", reason="It looks fine")
    world.on(payment, "captures", captured)
    world.advance()

    assert world.funds() == (remaining, captured, 0, 0)


def test_a_worker_that_wakes_after_its_lease_changes_nothing(world, provider):
    payment = world.hold()
    capture = world.on(payment, "captures", 1000)
    stalled = on_record(capture["id"], lambda tx: claims.claim_operation(tx, capture["id"]))
    assert on_record(capture["id"], lambda tx: claims.claim_operation(tx, capture["id"])) is None
    world.set_clock(world.now + timedelta(minutes=1))
    world.advance()
    history = world.payment(payment)["history"]

    outcome = runner.ask_provider(stalled)
    on_record(capture["id"], lambda tx: replies.record_reply(tx, stalled, outcome))
    assert (world.moved(), world.payment(payment)["history"]) == ([("capture", 1000)], history)


def test_a_message_that_is_lost_or_repeated_captures_once(world):
    lost, repeated = world.hold(), world.hold()
    world.on(lost, "captures", 100)
    world.lose_messages()
    world.on(repeated, "captures", 200)
    at_once(*world.take_messages() * 4)
    assert world.moved() == [("capture", 200)]

    world.set_clock(world.now + timedelta(minutes=2))
    world.run_job("sweep_operations")
    assert world.moved() == [("capture", 200), ("capture", 100)]


def test_a_paused_provider_gets_no_calls(world):
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    payment = world.pay(cardholder_present=False)
    world.advance(hours=6)
    assert (world.payment(payment)["status"], world.moved()) == ("processing", [])
    ProviderPause.objects.all().delete()
    world.advance(minutes=1)
    assert world.payment(payment)["status"] == "captured"


def test_a_pending_payment_ends_by_its_webhook(world, provider):
    payment = world.pay(token="tok_pending")
    world.advance(minutes=61)
    assert (payment["status"], world.payment(payment)["status"]) == ("processing", "captured")


def test_calls_wait_for_the_shared_rate_cap(world, settings, monkeypatch):
    settings.PROVIDER_CALLS_PER_SECOND = {"stripe": 1}
    waits = []
    monkeypatch.setattr(rate_limits, "time", type("Time", (), {"sleep": waits.append, "monotonic": float}))
    statuses = [world.pay()["status"] for _ in range(12)]

    assert waits[0] == 0
    assert waits == sorted(waits)
    assert statuses[-1] == "processing"  # Its turn was further off than a caller should wait.
    assert len(world.moved()) == len(waits) == statuses.count("captured")


@pytest.mark.parametrize("webhooks_lost", [False, True])
def test_an_authentication_that_lapsed_during_our_downtime_ends_or_goes_to_a_person(world, webhooks_lost):
    world.provider = "adyen"
    payment = world.pay(1000, "tok_needs_action_unnamed")
    world.set_clock(world.now + timedelta(days=8))
    world.sim("faults", webhook_drop_rate=1)
    if webhooks_lost:
        world.advance(days=4)  # The provider gives up on the webhook about the lapse, and we ask for a cancel.
        cancel_id = world.payment(payment)["operations"][1]["id"]
        with locking(Subledger.of(cancel_id)) as tx:
            cancel = tx.get(Operation, cancel_id)
            findings.resolve(tx, cancel, succeeded=False, reference="", reason="Refused")
    world.sim("faults")
    world.advance(minutes=10)

    assert world.payment(payment)["status"] == ("requires_action" if webhooks_lost else "expired")
    assert bool(Operation.objects.get(kind="authorize").attention) == webhooks_lost


def test_the_lapse_of_an_authentication_ends_a_payment_whose_reply_never_came(world):
    world.provider = "adyen"
    world.sim("faults", lost_reply_rate=1)
    payment = world.pay(1000, "tok_needs_action_unnamed")
    assert payment["status"] == "processing"
    world.set_clock(world.now + timedelta(days=8))
    world.advance(minutes=10)

    assert world.payment(payment)["status"] == "expired"


def test_a_refund_at_the_dashboard_is_booked_while_one_of_ours_has_no_outcome(world):
    payment = world.pay(1000)
    world.sim("faults", lost_request_rate=1)
    assert world.on(payment, "refunds", 600)["status"] == "processing"
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=1000)
    world.sim("tick")
    assert Operation.objects.get(external=True).status == "succeeded"

    world.sim("faults")
    world.advance(minutes=10)
    assert world.moved() == [("capture", 1000), ("refund", 1000)]
    assert world.payment(payment).pick("refunded", "over_refunded") == (1000, 0)


def test_calls_that_are_set_aside_keep_no_database_connection(world):
    holds = [world.hold() for _ in range(3)]
    for hold in holds:
        world.on(hold, "captures", 100)
    world.lose_messages()
    world.set_clock(world.now + timedelta(minutes=2))
    threads = set()

    def fail(claim):
        threads.add(connections["default"])  # Each thread has its own.
        raise ZeroDivisionError

    with patch.object(runner, "ask_provider", fail):
        world.run_job("sweep_operations")
    assert (FailedJobItem.objects.count(), {each.connection for each in threads}) == (3, {None})
    world.advance(minutes=1)
    assert world.moved() == [("capture", 100)] * 3
