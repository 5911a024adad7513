"""The promise that all three products share."""

import pytest

from tests.factories import PackFactory
from tests.world import at_once

UNRELIABLE = ["tok_ok", "tok_lost_reply", "tok_lost_request", "tok_webhook_first", "tok_stored_error"]


@pytest.mark.parametrize("token", UNRELIABLE)
def test_a_payment_moves_its_money_once(world, provider, token):
    payment = world.hold(12_000, token)
    world.advance(minutes=10)
    assert world.on(payment, "captures", 5000).http == 201
    assert world.on(payment, "captures", 7000).http == 201
    assert world.on(payment, "refunds", 2000).http == 201
    world.advance(minutes=10)

    assert world.moved() == [("capture", 5000), ("capture", 7000), ("refund", 2000)]
    assert world.payment(payment).pick("status", "captured", "refunded") == ("captured", 12_000, 2000)
    assert {operation["status"] for operation in world.payment(payment)["operations"]} == {"succeeded"}
    assert world.funds() == (0, 10_000, 0, 0)


@pytest.mark.parametrize("token", UNRELIABLE)
def test_a_plan_charges_each_part_once(world, provider, token):
    world.book(10_101, token)
    world.advance(days=31)

    assert world.moved() == [("capture", 5050), ("capture", 5051)]
    assert world.plan().pick("status", "paid", "open") == ("paid", 10_101, 0)
    assert [len(charge["attempts"]) for charge in world.plan()["charges"]] == [1, 1]


@pytest.mark.parametrize("token", UNRELIABLE)
def test_a_purchase_is_charged_and_credited_once(world, provider, token):
    pack = PackFactory(credits=500, prices={"EUR": 499}).id
    first = world.buy(token, pack=pack, key="once")
    assert first["status"] in ("started", "credited")
    world.advance(minutes=10)
    again = world.buy(token, pack=pack, key="once")

    assert (again.replayed, again["id"], again["status"]) == (True, first["id"], "credited")
    assert world.moved() == [("capture", 499)]
    assert world.wallet()["balance"] == 500


def test_fifty_spends_on_a_wallet_that_covers_one_succeed_once(world):
    world.grant(100)
    replies = at_once(*[lambda: world.spend(80)] * 50)

    assert sorted(reply.get("code", "spent") for reply in replies) == ["insufficient_credits"] * 49 + ["spent"]
    assert world.wallet()["balance"] == 20


@pytest.mark.parametrize("flow", ["pay", "book", "buy", "spend"])
def test_fifty_requests_with_one_key_act_once(world, flow):
    world.grant(10_000)
    arguments = {"buy": {"pack": PackFactory().id}, "spend": {"price": 7}}.get(flow, {})
    replies = at_once(*[lambda: getattr(world, flow)(key="same", **arguments)] * 50)

    answered = [reply for reply in replies if reply.get("code") != "idempotency_key_in_use"]
    assert all(reply.http == 201 and reply == answered[0] for reply in answered)
    assert [reply.replayed for reply in answered].count(False) == 1
    assert len(world.moved()) == (0 if flow == "spend" else 1)
    assert world.wallet()["balance"] == {"buy": 11_000, "spend": 9993}.get(flow, 10_000)
