from datetime import timedelta

import pytest

from payments.models import RiskRule
from tests.factories import PackFactory
from tests.world import at_once
from wallets.models import Pack

PACK = {"id": "gold", "merchant": "shop", "credits": 500, "bonus_credits": 50, "prices": {"EUR": 499, "JPY": 700}}


def order(world, token="tok_ok", **more):
    return {"pack": "gold", "currency": "EUR", "card": world.card(token)} | more


def test_a_pack_is_sold_at_its_price_in_the_currency_and_kept_as_sold(world, player, provider):
    assert world.post("packs", PACK, key=None).http == 201
    assert player.wallet.http == 404
    bought = world.post("wallets/p1/purchases", order(world, currency="JPY"))
    Pack.objects.update(credits=1, bonus_credits=0, prices={"JPY": 9000})

    assert (bought.http, bought["status"]) == (201, "credited")
    assert player.purchase(bought).pick("amount", "currency", "credits", "bonus_credits") == (700, "JPY", 500, 50)
    assert player.holds == {"paid": 500, "free": 50}
    assert world.payment(bought["payment"]).pick("status", "captured") == ("captured", 700)
    assert player.refund_card(bought)["refunded"] == 700


def test_a_pack_cannot_be_replaced_under_its_id(world):
    assert world.post("packs", PACK) == world.post("packs", PACK) == world.get("packs/gold")
    assert world.post("packs", PACK | {"credits": 501})["code"] == "already_exists"


def test_a_purchase_that_cannot_be_made_leaves_no_wallet_and_a_usable_key(world, player):
    world.post("packs", PACK)
    PackFactory(id="withdrawn", on_sale=False)
    PackFactory(id="crumb", prices={"EUR": 1})
    for field, value in [("pack", "silver"), ("pack", "withdrawn"), ("pack", "crumb"), ("currency", "USD")]:
        reply = world.post("wallets/p1/purchases", order(world, **{field: value}), key="k")
        assert (reply.http, reply["field"]) == (400, field)
    assert (player.wallet.http, world.moved()) == (404, [])
    assert world.post("wallets/p1/purchases", order(world), key="k")["status"] == "credited"


def test_a_resent_purchase_repeats_the_first_reply(world, player):
    pack = PackFactory(credits=500, prices={"EUR": 499}).id
    first = world.buy(pack=pack, key="k")
    world.advance(minutes=1)
    again = world.buy(pack=pack, key="k")
    assert (again, again.replayed) == (first, True)
    assert (world.moved(), player.holds) == ([("capture", 499)], {"paid": 500})


@pytest.mark.parametrize("token", ["tok_declined", "tok_retry_twice"])
def test_a_declined_purchase_fails_and_is_not_tried_again(world, player, token):
    bought = player.buy(token)
    world.advance(days=2)
    assert (bought.http, bought["status"], bought["processing"]) == (201, "failed", False)
    assert bought["failure_code"]
    assert (world.moved(), player.holds) == ([], {})
    assert player.refund_card(bought)["code"] == "nothing_to_refund"
    assert [event["type"] for event in world.events("purchase.")] == ["purchase.failed"]


def test_a_purchase_that_a_risk_rule_blocks_fails(world, player):
    RiskRule.objects.create(kind="blocked_card", subject="tok_ok")
    assert player.buy().pick("status", "payment_status") == ("failed", "blocked")


def test_a_purchase_with_a_lost_answer_is_processing_and_is_found_by_its_reference(world, player, provider):
    world.post("packs", PACK)
    assert world.get("wallets/p1/purchases?reference=cart-7")["results"] == []
    bought = world.post("wallets/p1/purchases", order(world, "tok_lost_reply", reference="cart-7"))
    player.buy("tok_declined")
    assert bought.pick("status", "processing") == ("started", True)
    assert world.get("wallets/p1/purchases?reference=cart-7")["results"] == [bought]
    assert player.refund_card(bought)["code"] == "payment_processing"

    world.advance(minutes=10)
    assert player.purchase(bought).pick("status", "processing") == ("credited", False)
    assert (world.moved(), player.holds) == ([("capture", 499)], {"paid": 500, "free": 50})


def test_the_sweeper_and_the_webhook_race_to_credit_once(world, player, provider):
    player.buy("tok_lost_reply")
    world.set_clock(world.now + timedelta(minutes=10))
    at_once(lambda: world.run_job("sweep_operations"), lambda: world.sim("tick"))
    assert (world.moved(), player.holds) == ([("capture", 1000)], {"paid": 1000})
    assert [event["type"] for event in world.events("purchase.")] == ["purchase.credited"]


def test_credits_wait_for_the_cardholder(world, player):
    confirmed, abandoned = player.buy("tok_needs_action-1"), player.buy("tok_needs_action-2")
    assert (confirmed.pick("status", "payment_status"), player.holds) == (("started", "requires_action"), {})
    world.sim(confirmed["action"]["redirect_url"].partition("/_sim/")[2])
    world.advance(days=2)
    assert [player.purchase(bought)["status"] for bought in (confirmed, abandoned)] == ["credited", "failed"]
    assert player.holds == {"paid": 1000}


def test_one_players_records_are_not_found_under_another(world, player):
    bought, spent = player.buy(), player.spend(10)
    world.grant(1, "p2")
    for path in (f"wallets/p2/purchases/{bought['id']}", f"wallets/p2/spends/{spent['id']}", "wallets/p1/spends/x"):
        assert world.get(path).http == world.post(f"{path}/refund", {"reason": "x"}).http == 404
    assert player.holds == {"paid": 990}
