"""What a provider says days later: chargebacks, failed captures and refunds, and refunds made at its dashboard."""

import pytest

from core.refusals import Refused
from payments.models import Operation
from schedules import services
from tests.schedules.helpers import (
    LATER,
    as_staff,
    attempts,
    cancel,
    change,
    charges,
    dashboard_refund,
    due,
    figures,
    resolve_as_failed,
    told,
)


def test_a_chargeback_counts_against_a_refund_until_it_is_won(world, provider):
    plan = world.book()
    dispute = world.dispute(attempts(plan, 0)[0]["payment"], 20_000)
    assert world.plan().pick("disputed", "paid", "open") == (20_000, 20_000, 20_000)
    assert cancel(world, keep=8000).pick("refunded", "refund_owed") == (12_000, 0)
    world.end_dispute(dispute, "won")
    assert world.moved()[1:] == [("chargeback", 20_000), ("chargeback_reversed", 20_000), ("refund", 12_000)]


def test_the_rest_of_a_refund_follows_a_lost_chargeback(world):
    dispute = world.dispute(attempts(world.book(), 0)[0]["payment"], 5000)
    assert cancel(world, keep=0)["refund_owed"] == 15_000
    world.end_dispute(dispute, "lost")
    assert (world.plan()["refund_owed"], world.moved()[1:]) == (0, [("chargeback", 5000), ("refund", 15_000)])


def test_a_capture_that_fails_late_is_open_again_and_needs_a_card(world):
    world.provider = "adyen"
    world.book(token="tok_capture_fails")
    world.advance(days=2)
    assert figures(world.plan()) == ("past_due", 0, 0, 40_000, 0)
    assert [event["reason"] for event in told(world, "card_needed")] == ["capture_failed"]
    assert figures(change(world, token="tok_ok")) == ("active", 20_000, 0, 20_000, 0)


def test_a_capture_that_comes_back_ends_the_deadline(world):
    world.provider = "adyen"
    world.book(token="tok_recaptured")
    world.advance(days=10)
    assert (figures(world.plan()), len(attempts(world.plan(), 0))) == (("active", 20_000, 0, 20_000, 0), 1)


def test_a_part_that_was_paid_twice_is_refunded(world):
    world.provider = "adyen"
    world.book(token="tok_recaptured", check_in="2027-01-05")
    world.advance(hours=25)
    assert change(world, token="tok_ok")["status"] == "paid"
    world.advance(days=2)
    assert figures(world.plan()) == ("paid", 80_000, 40_000, 0, 0)
    assert world.moved("tok_ok") == [("capture", 40_000), ("refund", 40_000)]


def test_the_hotel_keeps_its_fee_when_a_capture_fails_and_comes_back(world):
    world.provider = "adyen"
    world.book(token="tok_recaptured")
    cancel(world, keep=8000)
    world.advance(days=3)
    assert world.plan().pick("paid", "refunded", "refund_owed") == (20_000, 12_000, 0)


def test_a_success_that_was_given_up_for_lost_pays_its_part(world):
    plan = world.book(token="tok_pending", parts=LATER)
    world.advance(due(plan))
    resolve_as_failed(world)
    change(world, token="tok_declined")
    world.advance(hours=2)
    assert (figures(world.plan()), charges(world.plan())) == (("paid", 40_000, 0, 0, 0), [("succeeded", 40_000)])


def test_a_success_after_a_declined_booking_is_refunded(world):
    world.book(token="tok_pending")
    resolve_as_failed(world)
    world.advance(hours=3)
    assert figures(world.plan()) == ("declined", 20_000, 20_000, 0, 40_000)
    assert world.moved() == [("capture", 20_000), ("refund", 20_000)]


def test_a_failed_refund_stays_owed_until_a_person_sends_it_again(world):
    world.book(token="tok_refund_fails")
    with pytest.raises(Refused):
        as_staff(services.resend_refunds)
    cancel(world, keep=8000)
    world.advance(days=5)
    assert world.plan().pick("refunded", "refund_owed") == (12_000, 12_000)
    assert world.moved()[1:] == [("refund", 12_000), ("refund_failed", 12_000)]

    as_staff(services.resend_refunds)
    world.advance()
    assert (world.plan()["refund_owed"], world.moved()[3:]) == (0, [("refund", 12_000)])


def test_a_failed_refund_that_is_no_longer_owed_holds_up_no_other(world):
    world.book(token="tok_refund_fails")
    change(world, total=15_000)
    world.advance(days=2)
    assert figures(change(world, total=20_000)) == ("paid", 20_000, 0, 0, 0)
    assert not Operation.objects.exclude(attention="").exists()
    change(world, total=19_000)
    assert world.moved()[-1] == ("refund", 1000)


def test_a_refund_at_the_dashboard_is_waived_and_never_charged_again(world, provider):
    plan = world.book()
    dashboard_refund(world, attempts(plan, 0)[0], 5000)
    assert figures(world.plan()) == ("active", 20_000, 5000, 20_000, 5000)
    assert figures(cancel(world, keep=8000)) == ("cancelled", 20_000, 12_000, 0, 32_000)
    assert world.moved() == [("capture", 20_000), ("refund", 5000), ("refund", 7000)]


def test_a_refund_at_the_dashboard_settles_one_that_failed(world):
    plan = world.book(token="tok_refund_fails")
    change(world, total=15_000)
    world.advance(days=2)
    dashboard_refund(world, attempts(plan, 0)[0], 5000)
    assert world.plan().pick("refunded", "refund_owed", "waived") == (5000, 0, 0)
