"""Declines, retries, reminders and the deadline for a new card."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from core.refusals import Refused
from payments.models import Merchant, ProviderPause
from sandbox.simulator import tokens
from schedules import services
from tests.schedules.helpers import (
    LATER,
    as_staff,
    attempts,
    change,
    charge_id,
    charges,
    deadline,
    due,
    figures,
    parts,
    resolve_as_failed,
    told,
)

CHECK_IN_DAY_BEGINS = datetime(2027, 2, 2, 23, tzinfo=UTC)


def fall_past_due(world, token="tok_declined", split=LATER):
    world.advance(due(world.book(token=token, parts=split)))
    return world.plan()


def times_of(plan):
    return [datetime.fromisoformat(attempt["created_at"]) for attempt in attempts(plan)]


def test_a_temporary_decline_is_retried_under_a_new_key(world, provider):
    world.advance(due(world.book(token="tok_retry_twice", parts=LATER)), hours=4)
    plan = world.plan()
    assert [attempt["status"] for attempt in attempts(plan)] == ["declined", "declined", "captured"]
    assert {attempt["provider"] for attempt in attempts(plan)} == {provider}
    assert (plan["status"], world.moved()) == ("paid", [("capture", 40_000)])
    assert (len(told(world, "charge_retrying")), told(world, "card_needed")) == (2, [])


def test_retries_spread_out_and_end(world, monkeypatch):
    monkeypatch.setitem(tokens.CARDS, "tok_busy", tokens.Behaviour(answers=("try_later",)))
    world.advance(due(world.book(token="tok_busy", parts=LATER)), days=3)
    gaps = [(later - earlier) / timedelta(hours=1) for earlier, later in pairwise(times_of(world.plan()))]
    assert gaps == pytest.approx([1, 2, 4, 8, 16], rel=0.22)
    assert gaps != pytest.approx([1, 2, 4, 8, 16], rel=0.005)
    assert (world.plan()["status"], len(told(world, "card_needed"))) == ("past_due", 1)


def test_a_retry_waits_as_the_network_asks_but_never_into_the_check_in_day(world):
    world.advance(due(world.book(token="tok_insufficient_funds", parts=parts((100, 2)))), hours=25)
    first, second = times_of(world.plan())
    assert second - first >= timedelta(hours=24)
    assert deadline(world.plan()) == CHECK_IN_DAY_BEGINS


def test_a_first_retry_that_would_come_too_late_gives_way_to_the_guest(world):
    plan = fall_past_due(world, "tok_insufficient_funds", parts((100, 1)))
    assert (plan["status"], deadline(plan)) == ("past_due", CHECK_IN_DAY_BEGINS)


def test_a_final_decline_tells_both_sides_and_a_new_card_pays_at_once(world, provider):
    plan = world.book(30_000, "tok_ok_once", parts=parts((20, None), (30, 20), (50, 2)))
    world.advance(due(plan, 1), days=1)
    plan = world.plan()
    assert charges(plan) == [("succeeded", 6000), ("failed", 9000), ("scheduled", 15_000)]
    assert abs(deadline(plan) - due(plan, 1) - timedelta(days=7)) < timedelta(minutes=1)
    [guest], [hotel] = told(world, "card_needed"), told(world, "charge_failed")
    for event in (guest, hotel):
        assert (event["booking"], event["reason"], event["deadline_at"]) == ("b1", "expired_card", plan["deadline_at"])

    world.provider = {"stripe": "adyen", "adyen": "stripe"}[provider]
    rescued = change(world, token="tok_ok-new")
    assert (figures(rescued), rescued["deadline_at"]) == (("active", 15_000, 0, 15_000, 0), None)
    assert [attempt["provider"] for attempt in attempts(rescued, 1)] == [provider, world.provider]
    world.advance(days=20)
    assert world.moved("tok_ok-new") == [("capture", 9000), ("capture", 15_000)]


def test_a_demand_for_authentication_brings_the_guest_back(world, provider):
    assert fall_past_due(world, "tok_needs_action")["status"] == "past_due"
    assert [event["reason"] for event in told(world, "card_needed")] == ["authentication_required"]


def test_the_deadline_counts_from_the_first_decline_and_cancels_once(world):
    Merchant.objects.update(card_update_hours=24)
    plan = world.book(60_000, "tok_ok_once", check_in="2027-03-01", parts=parts((50, None), (50, 16)))
    world.advance(due(plan), hours=5)
    ends_at = deadline(world.plan())
    assert abs(ends_at - due(plan) - timedelta(hours=24)) < timedelta(minutes=1)
    assert deadline(change(world, token="tok_declined")) == ends_at

    world.advance(ends_at, minutes=-1)
    assert world.plan()["status"] == "past_due"
    world.advance(minutes=1)
    assert figures(world.plan()) == ("cancelled", 30_000, 0, 0, 30_000)
    world.advance(days=20)
    assert [event["reason"] for event in told(world, "cancelled")] == ["unpaid"]
    assert change(world, token="tok_ok")["code"] == "plan_ended"


def test_a_charge_that_fails_on_the_check_in_day_has_the_rest_of_it(world):
    assert deadline(fall_past_due(world, split=parts((100, 0)))) == CHECK_IN_DAY_BEGINS + timedelta(days=1)


def test_a_deadline_at_check_in_follows_the_check_in(world):
    fall_past_due(world, split=parts((100, 5)))
    world.advance(days=2)
    assert deadline(change(world, check_in="2027-02-04")) == CHECK_IN_DAY_BEGINS + timedelta(days=1)
    assert deadline(change(world, check_in="2027-02-02")) == CHECK_IN_DAY_BEGINS - timedelta(days=1)
    far_off = change(world, check_in="2027-06-01")
    assert (far_off["status"], far_off["deadline_at"], charges(far_off)) == ("active", None, [("scheduled", 40_000)])


def test_our_outage_gives_the_guest_the_time_back(world):
    world.set_clock(deadline(fall_past_due(world)) + timedelta(hours=6))
    world.advance(hours=5)
    assert (world.plan()["status"], len(told(world, "deadline_extended"))) == ("past_due", 1)
    world.advance(hours=2)
    assert world.plan()["status"] == "cancelled"


def test_the_deadline_waits_for_a_new_card_that_meets_an_outage(world):
    world.advance(deadline(fall_past_due(world)), minutes=-2)
    world.sim("faults", outage=True)
    change(world, token="tok_ok")
    world.advance(minutes=4)
    world.set_clock(world.now + timedelta(hours=3))
    world.advance()
    assert world.plan()["status"] == "past_due"
    world.sim("faults")
    world.advance(hours=1)
    assert (world.plan()["status"], world.moved()) == ("paid", [("capture", 40_000)])


def test_a_pause_holds_charges_and_deadlines(world):
    ends_at = deadline(fall_past_due(world))
    world.book(booking="b2", check_in=ends_at.date().isoformat(), parts=parts((100, 0)))
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    world.advance(ends_at, hours=12)
    assert (world.plan()["status"], charges(world.plan("b2"))) == ("past_due", [("scheduled", 40_000)])

    ProviderPause.objects.all().delete()
    world.advance(hours=1)
    assert (world.plan()["status"], world.plan("b2")["status"]) == ("past_due", "paid")


def test_an_attempt_that_a_long_outage_swallowed_is_tried_again_with_no_deadline(world, provider):
    world.sim("faults", outage=True)
    world.advance(due(world.book(parts=LATER)))
    world.set_clock(world.now + timedelta(days=9))
    world.sim("faults")
    world.advance()
    if provider == "adyen":  # It has no look-up to prove that nothing moved, so a person decides.
        assert (world.plan()["status"], charges(world.plan())) == ("active", [("in_progress", 40_000)])
        resolve_as_failed(world)
        world.advance(hours=2)
    assert (world.plan()["status"], told(world, "card_needed"), world.moved()) == ("paid", [], [("capture", 40_000)])


def test_a_stolen_card_is_never_sent_again_and_the_guest_is_not_told_why(world):
    plan = fall_past_due(world, "tok_stolen")
    assert [event["reason"] for event in told(world, "card_needed")] == ["declined"]
    with pytest.raises(Refused, match="forbid"):
        as_staff(services.retry_charge, charge_id(plan))
    assert len(attempts(change(world, token="tok_stolen"))) == 1
    assert change(world, token="tok_ok")["status"] == "paid"


def test_one_card_is_tried_nine_times_at_most_however_often_it_is_sent(world):
    fall_past_due(world)
    for _ in range(10):
        plan = change(world, token="tok_declined")
    assert len(attempts(plan)) == 9


def test_staff_retry_a_charge_or_extend_its_deadline(world):
    plan = fall_past_due(world)
    as_staff(services.extend_deadline, timedelta(hours=48))
    as_staff(services.retry_charge, charge_id(plan))
    with pytest.raises(Refused, match="not given its answer"):
        as_staff(services.retry_charge, charge_id(plan))
    world.advance(deadline(plan), hours=47)
    assert (world.plan()["status"], len(attempts(world.plan()))) == ("past_due", 2)

    as_staff(services.move_charge, charge_id(plan), world.now + timedelta(days=3))
    assert world.plan().pick("status", "deadline_at") == ("active", None)


def test_each_later_charge_has_one_reminder_three_days_ahead(world):
    plan = world.book(parts=parts((25, None), (25, 10), (25, 2), (25, 2)))
    world.advance(due(plan, 1), days=-1)
    assert world.plan()["version"] == plan["version"]
    world.advance(days=10)

    reminders = world.events("plan.charge_upcoming")
    assert [event["data"]["charge"]["id"] for event in reminders] == [charge["id"] for charge in plan["charges"][1:]]
    for event in reminders:
        lead = due({"charges": [event["data"]["charge"]]}) - datetime.fromisoformat(event["created_at"])
        assert abs(lead - timedelta(days=3)) < timedelta(minutes=1)
