"""From terms to charges: amounts, times, the charge at booking, and terms that are refused."""

from collections import Counter
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from core.api.clients import issue_key
from core.models import Event, Request
from payments.models import Merchant, Payment, RiskRule
from schedules.models import Charge, Plan
from tests.factories import ClientFactory, MerchantFactory
from tests.schedules.helpers import amounts, attempts, cancel, change, charges, due, figures, parts, told
from tests.world import HALVES, at_once

THIRDS = parts(("33.33", None), ("33.33", 10), ("33.34", 2))


def preview(world, total=40_000, **more):
    return world.post("plans/preview", world.terms(total, **more), key=None)


def test_earlier_parts_round_down_and_small_ones_join_a_neighbour(quiet_world):
    for provider, currency, total, split, expected in [
        ("stripe", "EUR", 10_101, HALVES, [5050, 5051]),
        ("stripe", "JPY", 10_001, HALVES, [5000, 5001]),
        ("stripe", "EUR", 10_000, THIRDS, [3333, 3333, 3334]),
        ("stripe", "EUR", 10_000, parts((29, None), (57, 9), (14, 2)), [2900, 5700, 1400]),  # Floats give 2899.
        ("stripe", "EUR", 10_101, parts((50, 2), (50, None)), [5050, 5051]),  # The last in time takes the rest.
        ("adyen", "KWD", 10_115, HALVES, [5057, 5058]),
        ("stripe", "KWD", 10_115, HALVES, [5050, 5065]),
        ("stripe", "MGA", 10_100, HALVES, [5000, 5100]),
        ("adyen", "IDR", 10_100, HALVES, [5000, 5100]),
        ("stripe", "EUR", 99, HALVES, [99]),
        ("adyen", "EUR", 99, HALVES, [49, 50]),
        ("adyen", "EUR", 1, HALVES, [1]),
        ("stripe", "EUR", 1000, parts((50, None), (0, 9), (50, 2)), [500, 500]),
        ("stripe", "EUR", 1000, parts((50, None), (4, 9), (46, 2)), [500, 500]),
        ("stripe", "EUR", 1000, parts((50, None), (46, 9), (4, 2)), [500, 500]),
        ("stripe", "EUR", 120, parts(*[(25, days) for days in (9, 8, 7, 6)]), [60, 60]),
    ]:
        quiet_world.provider = provider
        assert amounts(preview(quiet_world, total, currency=currency, parts=split)) == expected, (currency, total)


@pytest.mark.parametrize(("name", "currency"), [("stripe", "JPY"), ("stripe", "KWD"), ("adyen", "KWD")])
def test_the_provider_is_charged_what_the_preview_showed(world, name, currency):
    world.provider = name
    shown = preview(world, 100_010, currency=currency, parts=THIRDS)
    assert (shown.http, Plan.objects.count(), Event.objects.count()) == (200, 0, 0)
    plan = world.book(100_010, currency=currency, parts=THIRDS)
    assert (plan.http, amounts(plan), due(plan, 1), due(plan, 2)) == (201, amounts(shown), due(shown, 1), due(shown, 2))

    world.advance(due(plan, 1), seconds=-30)
    assert len(world.moved()) == 1
    world.advance(due(plan, 2))
    assert world.moved() == [("capture", amount) for amount in amounts(shown)]
    assert {movement["currency"] for movement in world.movements()} == {currency}
    assert figures(world.plan()) == ("paid", 100_010, 0, 0, 0)


def test_a_due_time_takes_the_offset_of_its_own_day(quiet_world):
    Merchant.objects.update(charge_window_start=time(10), charge_window_end=time(10, 30))
    for zone, check_in, opens in [
        ("Europe/Berlin", "2027-04-05", "2027-04-03T08:00Z"),
        ("Europe/Berlin", "2027-11-05", "2027-11-03T09:00Z"),
        ("Europe/Berlin", "2027-03-30", "2027-03-28T08:00Z"),  # The days on which the clocks change.
        ("Europe/Berlin", "2027-11-02", "2027-10-31T09:00Z"),
        ("Pacific/Kiritimati", "2027-04-05", "2027-04-02T20:00Z"),
        ("Asia/Kathmandu", "2027-04-05", "2027-04-03T04:15Z"),
    ]:
        wait = due(preview(quiet_world, time_zone=zone, check_in=check_in)) - datetime.fromisoformat(opens)
        assert timedelta(0) <= wait < timedelta(minutes=30), (zone, check_in)


def test_bookings_spread_evenly_over_the_window(quiet_world):
    times = [due(preview(quiet_world, booking=f"b{number}", check_in="2027-03-30")) for number in range(80)]
    by_hour = Counter(moment.astimezone(ZoneInfo("Europe/Berlin")).hour for moment in times)
    assert sorted(by_hour) == list(range(9, 17))
    assert max(by_hour.values()) <= 20


def test_all_that_is_due_at_booking_is_one_card_charge(world):
    plan = world.book(10_101, check_in="2027-01-05", parts=THIRDS)
    assert (figures(plan), charges(plan)) == (("paid", 10_101, 0, 0, 0), [("succeeded", 10_101)])
    assert world.moved() == [("capture", 10_101)]


def test_a_declined_booking_leaves_nothing_and_can_be_tried_again(world):
    for token in ("tok_declined", "tok_retry_twice"):
        declined = world.book(token=token, key=token)
        assert (declined.http, figures(declined)) == (201, ("declined", 0, 0, 0, 40_000))
        assert charges(declined) == [("failed", 20_000), ("cancelled", 20_000)]
    assert change(world, total=500).pick("code") == ("plan_ended",)

    assert figures(world.book()) == ("active", 20_000, 0, 20_000, 0)
    repeat = world.book(token="tok_retry_twice", key="tok_retry_twice")
    assert (repeat, repeat.replayed) == (declined, True)
    world.advance(days=31)
    assert world.moved() == [("capture", 20_000)] * 2


def test_a_risk_rule_declines_a_booking(world):
    RiskRule.objects.create(kind="blocked_card", subject="tok_ok")
    assert (figures(world.book()), world.moved()) == (("declined", 0, 0, 0, 40_000), [])


def test_a_booking_with_no_outcome_is_processing_and_a_repeat_shows_how_it_ended(world):
    world.sim("faults", webhook_drop_rate=1)
    assert figures(world.book(token="tok_lost_reply", key="k")) == ("processing", 0, 0, 40_000, 0)
    assert world.book()["code"] == "plan_exists"
    world.advance(minutes=1)
    assert figures(world.book(token="tok_lost_reply", key="k")) == ("active", 20_000, 0, 20_000, 0)
    assert world.moved() == [("capture", 20_000)]


def test_a_guest_authenticates_at_booking_or_the_plan_is_declined(world, provider):
    plan = world.book(token="tok_needs_action")
    world.book(token="tok_needs_action", booking="left")
    assert (plan["status"], len(told(world, "requires_action"))) == ("requires_action", 2)
    world.sim(f"authenticate/{attempts(plan, 0)[0]['provider_reference']}")
    world.advance(days=2)

    assert figures(world.plan()) == ("active", 20_000, 0, 20_000, 0)
    assert figures(world.plan("left")) == ("declined", 0, 0, 0, 40_000)


def test_another_card_replaces_an_unfinished_authentication(world):
    world.book(token="tok_needs_action")
    change(world, token="tok_needs_action-2")
    world.advance(minutes=1)
    assert len(told(world, "requires_action")) == 2
    change(world, token="tok_ok")
    world.advance(minutes=1)
    assert [attempt["status"] for attempt in attempts(world.plan(), 0)] == ["cancelled", "cancelled", "captured"]


def test_a_booking_has_one_live_plan(world):
    replies = at_once(*[world.book] * 4)
    assert sorted(reply.get("code", "") for reply in replies) == ["", "plan_exists", "plan_exists", "plan_exists"]
    assert world.moved() == [("capture", 20_000)]
    cancel(world)
    assert world.book(30_000).http == 201
    assert world.plan()["total"] == 30_000


def test_bad_terms_are_refused_by_field_and_store_nothing(quiet_world):
    for bad, field in [
        ({"parts": parts((50, None), ("49.99", 2))}, "parts"),
        ({"parts": []}, "parts"),
        ({"parts": parts((150, None), (-50, 2))}, "parts[1].percent"),
        ({"parts": parts((100, -1))}, "parts[0].days_before_check_in"),
        ({"parts": [{"percent": "100"}]}, "parts[0]"),
        ({"parts": [{"percent": "100", "at": "booking", "days_before_check_in": 1}]}, "parts[0]"),
        ({"time_zone": "Mars/Olympus"}, "time_zone"),
        ({"check_in": "2027-01-03"}, "check_in"),
        ({"check_in": "2027-01-04", "time_zone": "Pacific/Kiritimati"}, "check_in"),
        ({"check_in": "2032-01-05"}, "check_in"),
        ({"check_in": "9999-12-31"}, "check_in"),
        ({"currency": "XXY"}, "currency"),
        ({"total": 49}, "total"),
        ({"total": 10_001, "currency": "MGA"}, "total"),
        ({"booking": "preview"}, "booking"),
        (
            {"cancellation_policy": [{"days_before_check_in": 1, "refund_percent": "101"}]},
            "cancellation_policy[0].refund_percent",
        ),
    ]:
        for path in ("plans", "plans/preview"):
            reply = quiet_world.post(path, quiet_world.terms() | bad)
            assert (reply.http, reply["code"], reply["field"]) == (400, "invalid", field)
    assert not any(model.objects.exists() for model in (Plan, Charge, Payment, Event, Request))
    assert due(preview(quiet_world, check_in="2032-01-04")) > datetime(2032, 1, 1, tzinfo=UTC)


def test_a_merchants_client_cannot_reach_anothers_plan(world):
    world.book()
    key = issue_key(ClientFactory(merchant=MerchantFactory().id))
    assert world.get("plans/b1", api_key=key).http == 404
    assert world.post("plans/b1/cancel", api_key=key).http == 404
    assert world.post("plans/b1/changes", {"total": 100}, api_key=key).http == 404
