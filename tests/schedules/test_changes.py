"""New totals and dates, and cancellations."""

from datetime import timedelta

import pytest

from core.jobs import JOBS
from core.refusals import Invalid
from payments.models import ProviderPause, RiskRule
from payments.routing import adapter
from tests.schedules.helpers import (
    FREE_UNTIL_A_WEEK_BEFORE,
    LATER,
    cancel,
    change,
    charges,
    due,
    figures,
    parts,
    told,
    waive,
)
from tests.world import at_once


def second_part_in_flight(world, token="tok_ok", **more):
    """Its outcome is unknown until `recover`."""
    plan = world.book(token=token, **more)
    world.sim("faults", outage=True)
    world.advance(due(plan))
    assert charges(world.plan()) == [("succeeded", 20_000), ("in_progress", 20_000)]


def recover(world):
    world.sim("faults")
    world.advance(minutes=5)
    return world.plan()


def test_a_new_total_goes_on_the_charges_that_have_not_run(world):
    world.book(10_000, parts=parts((30, None), (30, 10), (40, 2)))
    plan = change(world, total=12_000)
    assert (plan.http, charges(plan)) == (200, [("succeeded", 3000), ("scheduled", 3857), ("scheduled", 5143)])
    assert charges(change(world, total=3080)) == [("succeeded", 3000), ("cancelled", 34), ("scheduled", 80)]
    world.advance(days=30)
    assert world.moved() == [("capture", 3000), ("capture", 80)]


def test_a_total_below_what_was_paid_refunds_once_and_a_rise_charges_again(world):
    booked = world.book()
    plan = change(world, total=15_000, key="k")
    assert figures(plan) == ("paid", 20_000, 5000, 0, 0)
    assert charges(plan) == [("succeeded", 20_000), ("cancelled", 20_000)]

    risen = change(world, total=18_000)
    assert (figures(risen), due(risen)) == (("active", 20_000, 5000, 3000, 0), due(booked))
    assert change(world, total=15_000, key="k") == plan
    world.advance(days=30)
    assert world.moved() == [("capture", 20_000), ("refund", 5000), ("capture", 3000)]


def test_a_rise_after_full_payment_adds_a_charge(world):
    world.advance(due(world.book()))
    assert charges(change(world, total=50_000)) == [("succeeded", 20_000)] * 2 + [("succeeded", 10_000)]


def test_a_remainder_too_small_to_charge_is_waived_only_while_it_is_too_small(world):
    world.book()
    assert figures(change(world, total=20_020)) == ("paid", 20_000, 0, 0, 20)
    assert figures(change(world, total=20_000)) == ("paid", 20_000, 0, 0, 0)
    change(world, total=20_020)
    assert figures(change(world, total=40_000)) == ("active", 20_000, 0, 20_000, 0)


def test_a_waiver_by_staff_outlasts_a_new_total(world):
    world.book()
    waive(5000)
    assert figures(change(world, total=50_000)) == ("active", 20_000, 0, 25_000, 5000)
    for amount in (-1, 45_001):
        with pytest.raises(Invalid):
            waive(amount)


def test_new_dates_move_the_due_times(world):
    booked = world.book()
    world.advance(due(booked), days=-1)
    later = change(world, check_in="2027-04-05")
    assert (due(later, 0), due(later)) == (due(booked, 0), due(booked) + timedelta(days=61, hours=-1))
    world.advance(due(later), days=-1)
    assert (len(world.moved()), told(world, "charge_upcoming")[-1]["check_in"]) == (1, "2027-04-05")
    assert change(world, check_in="2027-04-03")["status"] == "paid"


def test_bad_changes_are_refused_and_change_nothing(world):
    plan = world.book()
    for body in ({}, {"total": 0}, {"check_in": "2027-01-03", "total": 100}, {"currency": "USD"}):
        assert change(world, **body).http == 400
    assert (change(world, "nobody", total=100).http, cancel(world, "nobody").http) == (404, 404)
    assert world.plan() == plan


def test_of_two_changes_to_one_version_one_is_stale(world):
    version = world.book()["version"]
    replies = at_once(*[lambda total=total: change(world, total=total, version=version) for total in (30_000, 50_000)])
    won, lost = sorted(replies, key=lambda reply: reply.http)
    assert (won.http, lost.http, lost["code"], world.plan()["total"]) == (200, 409, "stale_version", won["total"])


def test_changes_wait_for_a_charge_in_progress_and_apply_in_order(world):
    second_part_in_flight(world)
    change(world, total=10_000)
    plan = change(world, total=30_000)
    assert (plan.http, plan["total"]) == (200, 40_000)
    assert [pending["total"] for pending in plan["pending_changes"]] == [10_000, 30_000]

    assert recover(world).pick("total", "refunded", "pending_changes") == (30_000, 10_000, [])
    assert world.moved() == [("capture", 20_000), ("capture", 20_000), ("refund", 10_000)]


def test_a_rise_that_waited_for_the_charge_at_booking_cannot_decline_the_booking(world):
    world.book(token="tok_pending", check_in="2027-01-05")
    change(world, total=50_000)
    RiskRule.objects.create(kind="blocked_card", subject="tok_pending")
    world.advance(minutes=90)
    assert figures(world.plan()) == ("past_due", 40_000, 0, 10_000, 0)


def test_a_new_card_takes_the_place_of_an_attempt_that_was_never_sent(world):
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    world.book()
    world.provider = "adyen"
    assert change(world, token="tok_ok-2")["status"] == "active"
    ProviderPause.objects.all().delete()
    world.advance(minutes=5)
    assert [movement["provider"] for movement in world.movements()] == ["adyen"]


def test_a_new_card_waits_for_the_outcome_on_the_old_one(world):
    for booking, token, on_new_card in [("b1", "tok_ok", []), ("b2", "tok_ok_once", [("capture", 20_000)])]:
        plan = world.book(token=token, booking=booking)
        world.sim("faults", outage=True)
        world.advance(due(plan))
        change(world, booking, token=f"tok_ok-{booking}")
        recover(world)
        assert (world.plan(booking)["status"], world.moved(f"tok_ok-{booking}")) == ("paid", on_new_card)
    assert told(world, "card_needed") == []


def test_the_guest_is_not_asked_for_a_card_that_a_waiting_change_makes_needless(world):
    second_part_in_flight(world, "tok_ok_once")
    change(world, total=20_000)
    assert (figures(recover(world)), told(world, "card_needed")) == (("paid", 20_000, 0, 0, 0), [])


def test_a_cancellation_refunds_by_the_policy_on_the_hotels_date(world):
    policy = [
        {"days_before_check_in": 7, "refund_percent": "75"},
        {"days_before_check_in": 14, "refund_percent": "100"},
    ]
    policy.append({"days_before_check_in": 5, "refund_percent": "20"})
    cases = [
        ("2027-01-20T22:58Z", {}, 20_000),
        ("2027-01-20T23:01Z", {}, 10_000),  # Past midnight in Berlin. The hotel keeps a quarter of the total.
        ("2027-01-20T23:02Z", {"keep": 0}, 20_000),
        ("2027-01-20T23:03Z", {"keep": 99_000}, 0),
        ("2027-01-29T12:00Z", {}, 0),  # It may keep 32,000, and only 20,000 is paid.
        ("2027-01-31T12:00Z", {}, 0),
    ]
    for number in range(len(cases)):
        world.book(token=f"tok_ok-{number}", booking=f"b{number}", cancellation_policy=policy)
    for number, (moment, body, refund) in enumerate(cases):
        world.advance(moment)
        plan = cancel(world, f"b{number}", **body)
        assert (plan.http, figures(plan)) == (200, ("cancelled", 20_000, refund, 0, 20_000 + refund))
        assert charges(plan) == [("succeeded", 20_000), ("cancelled", 20_000)]
    world.advance(days=10)
    for number, (_, _, refund) in enumerate(cases):
        assert world.moved(f"tok_ok-{number}") == [("capture", 20_000)] + [("refund", refund)] * bool(refund)
    assert cancel(world)["code"] == "plan_ended"


def test_refunds_go_to_the_cards_and_providers_that_paid(world):
    plan = world.book()
    world.provider = "adyen"
    change(world, token="tok_ok-2")
    world.advance(due(plan))
    cancel(world, keep=8000)
    world.advance()
    refunds = {(m["provider"], m["token"], m["amount"]) for m in world.movements() if m["kind"] == "refund"}
    assert refunds == {("adyen", "tok_ok-2", 20_000), ("stripe", "tok_ok", 12_000)}


@pytest.mark.parametrize(("token", "paid", "refunded"), [("tok_ok", 40_000, 32_000), ("tok_ok_once", 20_000, 12_000)])
def test_a_cancellation_waits_for_the_charge_in_flight(world, token, paid, refunded):
    second_part_in_flight(world, token)
    assert figures(cancel(world, keep=8000)) == ("cancelled", 20_000, 0, 20_000, 0)
    assert world.book()["code"] == "plan_exists"

    assert figures(recover(world)) == ("cancelled", paid, refunded, 0, 32_000)
    assert (sum(amount for kind, amount in world.moved() if kind == "refund"), told(world, "card_needed")) == (
        refunded,
        [],
    )


def test_money_that_arrives_for_a_cancelled_booking_is_refunded_by_the_policy_of_the_request(world):
    world.set_clock(world.now.replace(day=27, hour=22, minute=30))
    world.book(18_000, "tok_pending", check_in="2027-02-03", parts=LATER, cancellation_policy=FREE_UNTIL_A_WEEK_BEFORE)
    cancel(world)
    world.advance(hours=3)
    assert figures(world.plan()) == ("cancelled", 18_000, 18_000, 0, 18_000)
    assert world.moved() == [("capture", 18_000), ("refund", 18_000)]


def test_a_queued_retry_does_nothing_after_a_cancellation(world):
    world.advance(due(world.book(22_500, "tok_retry_twice", parts=LATER)))
    world.set_clock(world.now + timedelta(hours=2))
    world.lose_messages()
    JOBS["scan_charges"]()
    assert charges(world.plan()) == [("queued", 22_500)]
    cancel(world)
    world.work()
    world.advance(days=30)
    assert (charges(world.plan()), len(world.plan()["charges"][0]["attempts"])) == ([("cancelled", 22_500)], 1)


def test_a_cancellation_stops_an_attempt_that_was_never_sent(world):
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    assert world.book()["status"] == "processing"
    assert charges(cancel(world)) == [("cancelled", 20_000)] * 2
    ProviderPause.objects.all().delete()
    world.advance(days=30)
    assert world.moved() == []


def test_a_charge_that_a_long_outage_swallowed_is_not_sent_again_once_the_booking_is_cancelled(world):
    second_part_in_flight(world)
    cancel(world, keep=8000)
    world.set_clock(world.now + timedelta(hours=30))
    assert figures(recover(world)) == ("cancelled", 20_000, 12_000, 0, 32_000)
    assert world.moved() == [("capture", 20_000), ("refund", 12_000)]


def test_a_cancellation_that_races_the_scan_leaves_the_hotel_only_what_it_keeps(world):
    for number in range(4):
        plan = world.book(booking=f"b{number}", token=f"tok_ok-{number}")
        world.set_clock(due(plan))
        at_once(lambda: world.run_job("scan_charges"), lambda number=number: cancel(world, f"b{number}", keep=8000))
        world.advance(minutes=1)
        moved = world.moved(f"tok_ok-{number}")
        assert sum(amount if kind == "capture" else -amount for kind, amount in moved) == 8000


def test_a_plan_moves_off_a_provider_that_is_no_longer_connected(world, settings):
    world.book()
    world.advance()
    connected, settings.PROVIDERS = settings.PROVIDERS, {"adyen": settings.PROVIDERS["adyen"]}
    adapter.cache_clear()
    world.provider = "adyen"
    assert change(world, token="tok_ok-new").http == 200
    settings.PROVIDERS = connected
    world.advance(days=30)
    assert (world.plan()["status"], world.moved("tok_ok-new")) == ("paid", [("capture", 20_000)])
