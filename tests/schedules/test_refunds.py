"""Refunds that are asked for, and duplicates that go back unasked."""

from datetime import timedelta

import pytest

from core.api.clients import issue_key
from payments.models import Operation, ProviderPause
from schedules import services
from tests.factories import ClientFactory, MerchantFactory
from tests.schedules.helpers import (
    as_staff,
    attempts,
    cancel,
    change,
    charges,
    due,
    figures,
    parts,
    pay_in_full,
    refund,
    resolve_as_failed,
    told,
)
from tests.world import at_once


def net(world):
    return sum(amount if kind in ("capture", "refund_failed") else -amount for kind, amount in world.moved())


def test_a_refund_goes_back_while_a_later_part_is_open_and_is_never_charged_again(world, provider):
    world.book()
    plan = refund(world, 5000, key="k")
    assert (plan.http, figures(plan)) == (200, ("active", 20_000, 5000, 20_000, 5000))
    assert refund(world, 5000, key="k") == plan
    assert [(event["amount"], event["reason"]) for event in told(world, "refunded")] == [(5000, "A noisy room")]
    world.advance(due(plan))
    assert world.moved() == [("capture", 20_000), ("refund", 5000), ("capture", 20_000)]
    assert figures(world.plan()) == ("paid", 40_000, 5000, 0, 5000)


def test_a_refund_outlasts_new_totals_and_dates(world):
    world.book()
    refund(world, 5000)
    assert figures(change(world, total=50_000)) == ("active", 20_000, 5000, 30_000, 5000)
    assert figures(change(world, total=10_000)) == ("paid", 20_000, 15_000, 0, 5000)
    assert figures(change(world, total=40_000)) == ("active", 20_000, 15_000, 30_000, 5000)
    assert (change(world, check_in="2027-01-05")["status"], net(world)) == ("paid", 35_000)


@pytest.mark.parametrize(("percent", "kept"), [(0, 15_000), (80, 8000), (100, 0)])
def test_a_cancellation_neither_takes_a_refund_back_nor_pays_it_twice(world, percent, kept):
    world.book(cancellation_policy=[{"days_before_check_in": 0, "refund_percent": percent}])
    refund(world, 5000)
    assert (cancel(world)["refunded"], net(world)) == (20_000 - kept, kept)


def test_a_cancelled_plan_gives_back_what_the_hotel_kept_even_after_a_new_booking(world, provider):
    first = world.book()
    cancel(world, keep=8000)
    assert figures(refund(world, 3000)) == ("cancelled", 20_000, 15_000, 0, 35_000)
    world.book(token="tok_declined")
    assert refund(world, 1000).pick("id", "refunded") == (first["id"], 16_000)
    world.book(token="tok_ok-2")
    assert refund(world, 4000, plan=first["id"])["refunded"] == 20_000
    world.advance()
    assert (net(world), world.moved("tok_ok-2")) == (20_000, [("capture", 20_000)])


def test_a_refund_is_shared_among_the_cards_that_paid(world):
    plan = world.book()
    world.provider = "adyen"
    change(world, token="tok_ok-2")
    world.advance(due(plan))
    refund(world, 25_000)
    assert (world.moved("tok_ok")[1:], world.moved("tok_ok-2")[1:]) == ([("refund", 5000)], [("refund", 20_000)])


def test_refunds_that_race_cannot_pass_what_the_plan_holds(world):
    world.book()
    replies = at_once(*[lambda: refund(world, 15_000)] * 3)
    assert sorted(reply.get("code", "") for reply in replies) == ["", "exceeds_captured", "exceeds_captured"]
    assert net(world) == 5000


def test_bad_refunds_are_refused_and_change_nothing(world):
    other = world.book(booking="b2")
    plan = world.book(4_000_000, currency="MGA")
    assert refund(world, 2_000_100)["code"] == "exceeds_captured"
    assert [refund(world, amount)["field"] for amount in (0, 150)] == ["amount", "amount"]
    assert world.post("plans/b1/refunds", {"amount": 100}).http == 400
    assert refund(world, 100, version=0)["code"] == "stale_version"
    assert (refund(world, 100, "nobody").http, refund(world, 100, plan=other["id"]).http) == (404, 404)
    stranger = issue_key(ClientFactory(merchant=MerchantFactory().id))
    assert world.post("plans/b1/refunds", {"amount": 100, "reason": "Mine"}, api_key=stranger).http == 404
    assert (world.plan(), len(world.moved())) == (plan, 2)


def test_a_refund_is_refused_while_a_charge_is_in_progress(world):
    plan = world.book()
    world.sim("faults", outage=True)
    world.advance(due(plan))
    assert refund(world, 100)["code"] == "payment_processing"


def test_a_refund_is_refused_during_a_dispute_and_then_reaches_what_the_chargeback_left(world, provider):
    dispute = world.dispute(attempts(world.book(), 0)[0]["payment"], 15_000)
    assert refund(world, 100)["code"] == "payment_disputed"
    world.end_dispute(dispute, "lost")
    assert refund(world, 5001)["code"] == "exceeds_captured"
    assert figures(refund(world, 5000)) == ("active", 20_000, 5000, 20_000, 5000)
    assert world.moved()[1:] == [("chargeback", 15_000), ("refund", 5000)]


def test_a_refund_that_fails_stays_owed_and_asking_again_does_not_double_it(world, provider):
    world.book(token="tok_refund_fails")
    refund(world, 5000)
    world.advance(days=2)
    assert world.plan().pick("refunded", "refund_owed", "open", "waived") == (5000, 5000, 20_000, 5000)
    assert refund(world, 5000).pick("refunded", "refund_owed", "open", "waived") == (5000, 0, 20_000, 5000)
    assert not Operation.objects.exclude(attention="").exists()


def test_a_declined_plan_refunds_a_late_success_whose_first_refund_failed(world, card_that):
    world.book(token=card_that("tok_pending", refund_ends="failed"))
    resolve_as_failed(world)
    world.advance(days=3)
    assert world.plan().pick("status", "refund_owed") == ("declined", 20_000)
    assert refund(world, 20_000).pick("status", "refund_owed") == ("declined", 0)
    world.advance(hours=2)
    assert net(world) == 0


def test_a_refund_that_no_card_takes_is_ended_by_the_hotel_paying_it(world):
    world.book(token="tok_refund_fails")
    refund(world, 5000)
    world.advance(days=2)
    as_staff(services.note_refund_elsewhere)
    assert world.plan().pick("refunded", "refund_owed", "open") == (5000, 0, 20_000)
    assert not Operation.objects.exclude(attention="").exists()
    assert refund(world, 15_001)["code"] == "exceeds_captured"
    cancel(world, keep=0)
    assert world.moved()[-1] == ("refund", 15_000)


def test_a_failed_refund_that_a_higher_total_made_up_for_leaves_the_work_list(world):
    world.book(token="tok_refund_fails")
    change(world, total=15_000)
    change(world, total=40_000)
    world.advance(days=2)
    assert figures(world.plan()) == ("active", 20_000, 0, 20_000, 0)
    assert not Operation.objects.exclude(attention="").exists()


def test_nothing_is_owed_of_a_refund_whose_capture_has_failed(world):
    world.provider = "adyen"
    pay_in_full(world, "tok_capture_fails")
    ProviderPause.objects.create(provider="adyen", reason="Incident")
    refund(world, 5000)
    world.advance(days=2)
    assert world.plan().pick("paid", "refunded", "refund_owed", "open") == (0, 0, 0, 35_000)


def test_a_duplicate_goes_back_to_its_card_and_the_later_parts_stay_whole(world):
    world.provider = "adyen"
    world.book(token="tok_recaptured", parts=parts((50, None), (25, 10), (25, 2)))
    world.advance(hours=25)
    change(world, token="tok_ok")
    world.advance(days=2)
    assert figures(world.plan()) == ("active", 40_000, 20_000, 20_000, 0)
    assert charges(world.plan()) == [("succeeded", 20_000), ("scheduled", 10_000), ("scheduled", 10_000)]
    world.advance(days=30)
    assert world.moved("tok_ok") == [("capture", 20_000), ("refund", 20_000), ("capture", 10_000), ("capture", 10_000)]


def test_a_duplicate_is_returned_from_its_own_payment_when_a_later_part_has_been_paid(world, provider):
    plan = world.book(token="tok_pending", parts=parts((50, 20), (50, 19)))
    world.advance(due(plan, 0))
    resolve_as_failed(world)
    change(world, token="tok_ok-2")
    change(world, token="tok_ok-3", check_in="2027-01-20")
    world.advance(hours=2)
    assert figures(world.plan()) == ("paid", 60_000, 20_000, 0, 0)
    assert world.moved("tok_ok-2") == [("capture", 20_000), ("refund", 20_000)]


@pytest.mark.parametrize(("token", "moved"), [("tok_ok", ["capture", "refund"]), ("tok_declined", [])])
def test_a_late_success_beside_a_retry_in_flight_leaves_the_later_parts_alone(world, card_that, token, moved):
    world.provider = "adyen"
    world.book(token="tok_recaptured", parts=parts((50, None), (25, 10), (25, 2)))
    world.advance(hours=25)
    world.provider = "stripe"
    change(world, token=card_that(token, pending_for=timedelta(days=3)))
    world.advance(days=2)
    assert [status for status, _ in charges(world.plan())] == ["in_progress", "scheduled", "scheduled"]
    world.advance(days=6)
    assert charges(world.plan()) == [("succeeded", 20_000), ("scheduled", 10_000), ("scheduled", 10_000)]
    assert ([kind for kind, _ in world.moved(token)], world.plan()["refund_owed"]) == (moved, 0)


def test_a_late_success_stops_a_retry_that_was_never_sent(world):
    world.provider = "adyen"
    world.book(token="tok_recaptured")
    world.advance(hours=25)
    world.provider = "stripe"
    ProviderPause.objects.create(provider="stripe", reason="Incident")
    change(world, token="tok_ok")
    world.advance(days=2)
    ProviderPause.objects.all().delete()
    world.advance(minutes=5)
    assert (figures(world.plan()), world.moved("tok_ok")) == (("active", 20_000, 0, 20_000, 0), [])
