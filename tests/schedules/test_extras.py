"""No booking is cancelled for an extra, or once its stay has begun."""

from datetime import timedelta

import pytest

from core.invariants import run_checks
from schedules import services
from schedules.models import Plan
from tests.schedules.helpers import (
    FREE_UNTIL_A_WEEK_BEFORE,
    as_staff,
    change,
    charge_id,
    charges,
    deadline,
    due,
    figures,
    parts,
    pay_in_full,
    refund,
    told,
    waive,
)


def fail_an_extra(world, after_days=0):
    pay_in_full(world, "tok_ok_once", cancellation_policy=FREE_UNTIL_A_WEEK_BEFORE)
    world.advance(days=after_days)
    return change(world, total=41_500)


@pytest.mark.parametrize("after_days", [0, 32], ids=["before check-in", "after it"])
def test_a_failed_extra_stays_owed_and_the_hotel_is_told(world, provider, after_days):
    fail_an_extra(world, after_days)
    world.advance(days=25)
    assert (figures(world.plan()), world.plan()["deadline_at"]) == (("past_due", 40_000, 0, 1500, 0), None)
    assert [(event["audience"], event["open"]) for event in told(world, "left_owing")] == [("hotel", 1500)]
    assert (len(told(world, "card_needed")), world.moved()) == (1, [("capture", 40_000)])
    world.advance(days=30)
    assert figures(change(world, token="tok_ok")) == ("paid", 41_500, 0, 0, 0)


def test_further_extras_add_to_what_is_owed_and_a_waiver_ends_it(world):
    plan = fail_an_extra(world)
    as_staff(services.retry_charge, charge_id(plan))
    world.advance()
    assert charges(change(world, total=43_000)) == [("succeeded", 40_000), ("failed", 3000)]
    assert figures(refund(world, 500)) == ("past_due", 40_000, 500, 3000, 500)
    world.advance(days=25)
    waive(3000)
    assert (figures(world.plan()), len(told(world, "left_owing"))) == (("paid", 40_000, 500, 0, 3500), 1)


def test_an_extra_whose_capture_fails_late_stays_owed(world):
    pay_in_full(world)
    world.provider = "adyen"
    assert change(world, total=41_500, token="tok_capture_fails")["status"] == "paid"
    world.advance(days=60)
    assert figures(world.plan()) == ("past_due", 40_000, 0, 1500, 0)


def test_a_part_that_fails_before_the_stay_still_cancels_a_booking_whose_total_rose(world):
    plan = world.book(token="tok_ok_once")
    change(world, total=41_500)
    world.advance(due(plan), days=3)
    assert (figures(world.plan()), told(world, "left_owing")) == (("cancelled", 20_000, 0, 0, 21_500), [])


@pytest.mark.parametrize(("check_in", "status"), [("2027-01-04", "past_due"), ("2027-02-03", "cancelled")])
def test_a_capture_that_fails_late_cancels_only_a_stay_that_has_not_begun(world, check_in, status):
    world.provider = "adyen"
    pay_in_full(world, "tok_capture_fails", check_in=check_in)
    world.advance(days=40)
    assert world.plan().pick("status", "paid", "open") == (status, 0, 40_000 * (status == "past_due"))


def test_a_partly_paid_stay_is_not_cancelled_and_a_later_date_brings_the_rule_back(world):
    world.advance(due(world.book(token="tok_ok_once", parts=parts((50, None), (50, 0)))), days=5)
    assert (figures(world.plan()), len(told(world, "left_owing"))) == (("past_due", 20_000, 0, 20_000, 0), 1)
    assert change(world, check_in="2027-03-01")["status"] == "active"


@pytest.mark.parametrize(("total", "status"), [(40_000, "cancelled"), (41_500, "past_due")])
def test_a_guest_who_has_paid_nothing_is_known_to_have_come_by_an_extra(world, total, status):
    world.advance(due(world.book(token="tok_declined", parts=parts((100, 0)))))
    change(world, total=total)
    world.advance(days=5)
    assert world.plan()["status"] == status


def test_a_deadline_that_was_extended_into_the_stay_cancels_nothing(world):
    world.advance(due(world.book(token="tok_ok_once")))
    as_staff(services.extend_deadline, timedelta(hours=48))
    world.advance(deadline(world.plan()), days=1)
    assert (figures(world.plan()), len(told(world, "left_owing"))) == (("past_due", 20_000, 0, 20_000, 0), 1)


def test_the_audit_names_a_plan_that_is_left_owing_for_an_ordinary_part(quiet_world):
    quiet_world.advance(due(quiet_world.book(token="tok_declined", booking="altered", parts=parts((100, 20)))))
    Plan.objects.update(deadline_at=None, review_at=None)
    assert "altered" in str(run_checks())
