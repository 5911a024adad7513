"""Cards that a booking may not be charged on, and the risk rules for a card that replaces another."""

import pytest

from core.ids import random_id
from core.refusals import Refused
from payments.models import Payment, ProviderPause, RiskRule
from payments.routing import Card
from schedules import services
from schedules.models import Plan
from tests.schedules.helpers import LATER, as_staff, attempts, cancel, change, charge_id, due, figures, told
from tests.world import at_once


def times_sent(token):
    return Payment.objects.filter(token=token).exclude(status="blocked").count()


@pytest.mark.parametrize("result", ["open", "lost"])
def test_a_card_that_was_charged_back_is_not_charged_again(world, provider, result):
    plan = world.book()
    dispute = world.dispute(attempts(plan, 0)[0]["payment"], 20_000)
    if result == "lost":
        world.end_dispute(dispute, result)
    world.advance(due(plan))
    assert [event["reason"] for event in told(world, "card_needed")] == ["charged_back"]
    with pytest.raises(Refused, match="disputed"):
        as_staff(services.retry_charge, charge_id(plan))
    assert (change(world, token="tok_ok")["status"], times_sent("tok_ok")) == ("past_due", 1)
    assert change(world, token="tok_ok-2")["status"] == "paid"


def test_a_dispute_that_is_won_frees_the_card(world):
    plan = world.book()
    world.end_dispute(world.dispute(attempts(plan, 0)[0]["payment"], 20_000), "won")
    world.advance(due(plan))
    assert world.plan()["status"] == "paid"


def test_a_chargeback_stops_an_attempt_that_was_never_sent(world):
    plan = world.book()
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    change(world, check_in="2027-01-05")
    world.dispute(attempts(plan, 0)[0]["payment"], 20_000)
    ProviderPause.objects.all().delete()
    world.advance(minutes=5)
    assert [event["reason"] for event in told(world, "card_needed")] == ["charged_back"]
    assert world.moved() == [("capture", 20_000), ("chargeback", 20_000)]


def test_a_stolen_card_is_not_sent_again_after_another_card_or_in_a_new_plan(world, provider):
    world.advance(due(world.book(token="tok_stolen", parts=LATER)))
    for token in ["tok_declined", "tok_stolen"] * 2:
        change(world, token=token)
    cancel(world)
    assert figures(world.book(token="tok_stolen")) == ("declined", 0, 0, 0, 40_000)
    assert (times_sent("tok_stolen"), world.book()["status"]) == (1, "active")


def test_each_of_two_cards_that_alternate_is_tried_nine_times(world):
    world.advance(due(world.book(token="tok_declined", parts=LATER)))
    for token in ["tok_declined-2", "tok_declined"] * 11:
        change(world, token=token)
    assert (times_sent("tok_declined"), times_sent("tok_declined-2")) == (9, 9)


def test_a_booking_that_was_never_sent_is_declined_and_does_not_count_against_its_card(world):
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    for _ in range(9):
        world.book()
        world.advance(minutes=12)
    assert [event["reason"] for event in told(world, "declined")] == ["not_sent"] * 9
    ProviderPause.objects.all().delete()
    assert (world.book()["status"], world.moved()) == ("active", [("capture", 20_000)])


def test_cards_swapped_into_opening_plans_at_one_moment_count_each_other(world, provider):
    RiskRule.objects.create(kind="velocity", limit=2)
    bookings = [f"b{number}" for number in range(6)]
    for booking in bookings:
        world.book(token=f"tok_needs_action-{booking}", booking=booking)
    at_once(*[lambda booking=booking: change(world, booking, token="tok_ok") for booking in bookings])
    world.advance(minutes=5)
    assert sorted(world.plan(booking)["status"] for booking in bookings) == ["active"] * 2 + ["declined"] * 4


def test_a_card_that_staff_swap_into_an_opening_plan_is_charged_though_its_message_is_lost(world):
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    plan = world.book()
    as_staff(
        services.change, random_id(Plan.with_id(plan["id"]).get().subledger), asked_by="staff", card=Card("tok_ok-2")
    )
    assert (world.plan()["status"], world.moved()) == ("processing", [])
    world.lose_messages()
    ProviderPause.objects.all().delete()
    world.advance(minutes=2)
    assert (world.plan()["status"], world.moved("tok_ok-2")) == ("active", [("capture", 20_000)])
    assert Payment.objects.get(token="tok_ok-2").cardholder_present
