"""A card or a currency that the platform's own account cannot take."""

import pytest

from ops.watches import WATCHES
from payments.models import Operation
from sandbox.simulator import tokens

LATER = [{"percent": "100", "days_before_check_in": 20}]


def calls_for_a_person():
    return next(watch for watch in WATCHES if watch.name == "calls_that_need_a_person").read().count


@pytest.mark.parametrize("first_request_is_lost", [False, True])
def test_it_fails_at_once_and_is_not_charged_when_the_account_changes(
    world, provider, monkeypatch, first_request_is_lost
):
    world.sim("faults", lost_request_rate=int(first_request_is_lost))
    payment = world.pay(token="tok_unsupported")
    assert payment["status"] == ("processing" if first_request_is_lost else "failed")
    world.sim("faults")
    world.advance(seconds=10)
    assert world.payment(payment).pick("status", "failure_code") == ("failed", "unsupported")
    assert calls_for_a_person() == 1
    monkeypatch.setitem(tokens.CARDS, "tok_unsupported", tokens.ORDINARY)
    world.advance(days=8)
    assert world.moved() == []


def test_a_repeat_gets_the_success_that_came_before_the_account_changed(world, provider, monkeypatch):
    payment = world.pay(token="tok_lost_reply")
    monkeypatch.setitem(tokens.CARDS, "tok_lost_reply", tokens.CARDS["tok_unsupported"])
    world.sim("faults", webhook_drop_rate=1)
    world.advance(seconds=10)
    assert (world.payment(payment)["status"], world.moved()) == ("captured", [("capture", 1000)])


def test_a_plan_stands_and_does_not_blame_the_card(world, provider, monkeypatch):
    world.book(token="tok_unsupported", parts=LATER)
    world.advance(days=25)
    assert world.plan().pick("status", "deadline_at", "open") == ("past_due", None, 40_000)
    told = [event["type"] for event in world.events("plan.")]
    assert (told.count("plan.charge_failed"), told.count("plan.left_owing")) == (1, 1)
    assert "plan.card_needed" not in told
    assert calls_for_a_person() == 1

    for _ in range(9):  # As many declines would bar the card.
        world.post("plans/b1/changes", {"card": world.card("tok_unsupported")})
        world.advance()
    assert (Operation.objects.count(), world.plan()["deadline_at"]) == (10, None)
    monkeypatch.setitem(tokens.CARDS, "tok_unsupported", tokens.ORDINARY)
    world.post("plans/b1/changes", {"card": world.card("tok_unsupported")})
    world.advance()
    assert (world.plan()["status"], world.moved()) == ("paid", [("capture", 40_000)])


def test_it_does_not_lift_the_deadline_of_an_earlier_decline(world, provider):
    world.book(token="tok_declined", parts=LATER)
    world.advance(days=11)
    deadline = world.plan()["deadline_at"]
    world.post("plans/b1/changes", {"card": world.card("tok_unsupported")})
    world.advance()
    assert world.plan()["deadline_at"] == deadline is not None
    assert len(world.events("plan.card_needed")) == 2
