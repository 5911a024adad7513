"""A plan takes only a card that can be charged again."""

from unittest.mock import patch

import pytest
from django.db import connection

from payments.models import ProviderPause
from payments.routing import adapter
from schedules.models import Plan

LATER = [{"percent": "50", "days_before_check_in": 20}, {"percent": "50", "days_before_check_in": 2}]


def saved(world, customer="cus_1"):
    return world.card(world.sim("tokens", provider=world.provider, customer=customer)["token"])


def refusal(reply):
    return reply.http, reply.get("field")


def unusable(world):
    return [event["data"]["reason"].partition(":")[0] for event in world.events("plan.card_unusable")]


@pytest.mark.parametrize("terms", [{}, {"parts": LATER}], ids=["due now", "due later"])
def test_a_card_needs_its_customer_and_is_then_charged_twice(world, provider, terms):
    card = saved(world)
    assert refusal(world.book(card=card, **terms)) == (400, "card.customer")
    assert refusal(world.post("plans/preview", world.terms(card=card, **terms))) == (400, "card.customer")
    assert (Plan.objects.count(), world.moved()) == (0, [])
    assert world.book(card=card | {"customer": "cus_1"}, **terms).http == 201
    world.advance(days=29)
    assert (world.plan()["status"], world.moved()) == ("paid", [("capture", 20_000)] * 2)


def test_where_nothing_is_due_now_the_provider_is_asked(world, provider):
    for token in ("nonsense", "tok_unheard_of", "../a b?c", "."):
        assert refusal(world.book(token=token, parts=LATER, key="a")) == (400, "card.token")
    anothers = saved(world, "cus_2") | {"customer": "cus_1"}
    field = {"stripe": "card.customer", "adyen": "card.token"}[provider]  # Adyen knows a token only by its shopper.
    assert refusal(world.book(card=anothers, parts=LATER, key="a")) == (400, field)
    assert world.book(token="tok_ok-7", parts=LATER, key="a").http == 201
    assert (Plan.objects.get().card_check_at, world.moved()) == (None, [])


@pytest.mark.parametrize("token", ["tok_declined", "tok_lost_reply", "tok_unsupported", "tok_needs_action"])
def test_the_test_cards_pass_with_any_customer_or_none(world, provider, token):
    assert world.book(token=token, parts=LATER).http == 201
    assert world.book(card=world.card(token) | {"customer": "cus&1"}, parts=LATER, booking="b2").http == 201
    assert not Plan.objects.exclude(card_check_at=None).exists()


def test_the_charge_at_booking_attaches_a_stripe_card_that_was_attached_to_nobody(world):
    card = saved(world, "") | {"customer": "cus_1"}
    assert refusal(world.book(card=card, parts=LATER)) == (400, "card.customer")
    world.book(card=card)
    world.advance(days=29)
    assert world.plan()["status"] == "paid"


def test_a_change_of_card_is_checked_too(world, provider):
    world.book()
    card = saved(world)
    assert refusal(world.post("plans/b1/changes", {"card": world.card("nonsense")})) == (400, "card.token")
    assert refusal(world.post("plans/b1/changes", {"card": card})) == (400, "card.customer")
    assert Plan.objects.get().token == "tok_ok"
    assert world.post("plans/b1/changes", {"card": card | {"customer": "cus_1"}}).http == 200
    assert Plan.objects.get().token == card["token"]


def test_it_is_asked_outside_a_transaction_and_not_for_a_charge_or_a_replay(world, provider):
    real, in_transaction = adapter(provider).check_card, []

    def watched(*card):
        in_transaction.append(connection.in_atomic_block)
        return real(*card)

    with patch.object(adapter(provider), "check_card", watched):
        world.book(booking="now")
        first, again = (world.book(parts=LATER, key="a") for _ in range(2))
    assert (first == again, again.replayed, in_transaction) == (True, True, [False])


@pytest.mark.parametrize("trouble", ["outage", "pause"])
def test_a_card_that_cannot_be_checked_now_is_checked_later(world, provider, trouble):
    if trouble == "pause":
        ProviderPause.objects.create(provider=provider, reason="Maintenance")
    world.sim("faults", outage=trouble == "outage")
    assert world.book(token="nonsense", parts=LATER).http == world.book(parts=LATER, booking="b2").http == 201
    world.advance(hours=1)
    assert unusable(world) == []
    world.sim("faults")
    ProviderPause.objects.all().delete()
    world.advance(hours=1)
    assert unusable(world) == ["card.token"]
    assert not Plan.objects.exclude(card_check_at=None).exists()
