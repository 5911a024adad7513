import pytest

from core.db.transaction import locking
from core.models import Subledger
from payments.models import Operation
from payments.operations import findings
from tests.world import at_once


def test_a_refund_covers_the_paid_credits_that_are_left_and_stops_if_they_change(world, player, provider):
    bought = player.buy()
    player.spend(400)
    assert player.purchase(bought)["refund_offer"] == {"amount": 600, "credits": 600, "bonus_credits": 0}
    player.spend(100)
    stopped = player.refund_card(bought, expected_amount=600)
    assert (stopped["code"], "5.00 EUR" in stopped["detail"]) == ("refund_changed", True)

    assert player.refund_card(bought, expected_amount=500).http == 200
    world.advance(seconds=2)
    [refund] = player.purchase(bought)["refunds"]
    assert (refund["status"], refund["amount"]) == ("succeeded", 500)
    assert refund["provider_reference"] == world.movements()[1]["reference"]
    assert (player.purchase(bought)["status"], player.holds) == ("refunded", {})
    assert world.moved() == [("capture", 1000), ("refund", 500)]
    assert player.refund_card(bought)["code"] == "nothing_to_refund"


def test_a_refund_takes_the_unspent_bonus_and_no_other_credits(world, player):
    bought = player.buy(bonus=100)
    player.spend(30)
    player.buy(credits=200, bonus=20)
    player.grant(5)
    assert player.refund_card(bought)["refunded"] == 970
    assert player.holds == {"paid": 200, "free": 25}


def test_refunds_in_several_goes_round_down_and_add_up_to_the_price(world, player):
    bought = player.buy(credits=3, price=1000)
    spends = [player.spend(1), player.spend(1)]
    player.refund_card(bought)
    for spent in spends:
        player.refund_item(spent)
        player.refund_card(bought)
    assert world.moved() == [("capture", 1000), ("refund", 333), ("refund", 333), ("refund", 334)]
    assert player.holds == {}


def test_credits_worth_less_than_a_cent_are_not_taken_for_nothing(player):
    bought = player.buy(credits=1000, price=100)
    player.spend(991)
    assert (player.refund_card(bought)["code"], player.holds) == ("nothing_to_refund", {"paid": 9})


def test_free_credits_never_reach_a_card(player):
    bought = player.buy()
    player.spend(1000)
    player.grant(500)
    player.refund_item(player.spend(500))
    assert (player.refund_card(bought)["code"], player.holds) == ("nothing_to_refund", {"free": 500})


def test_credits_are_parked_while_the_provider_has_not_answered(world, player):
    bought = player.buy(bonus=100)
    world.sim("faults", outage=True)
    pending = player.refund_card(bought, key="k")
    assert (pending["status"], pending["refunds"][0]["status"]) == ("refund_pending", "pending")
    assert (player.holds, player.spend(1)["code"]) == ({"parked": 1100}, "insufficient_credits")

    world.sim("faults")
    world.advance(minutes=10)
    assert player.refund_card(bought, key="k").replayed
    assert (player.holds, world.moved()) == ({}, [("capture", 1000), ("refund", 1000)])


def test_racing_refunds_and_spends_use_each_credit_once(world, player):
    bought = player.buy()
    replies = at_once(*[lambda: player.spend(300), lambda: player.refund_card(bought)] * 3)
    world.advance(seconds=2)
    spent = sum(reply.get("price", 0) for reply in replies)
    assert (world.moved(), player.holds) == ([("capture", 1000), ("refund", 1000 - spent)], {})


@pytest.mark.parametrize("token", ["tok_refund_fails", "tok_refund_reversed"])
def test_a_refund_that_fails_a_day_later_puts_the_credits_back(world, player, provider, token):
    bought = player.buy(token, bonus=100)
    player.spend(30)
    player.refund_card(bought)
    world.advance(hours=1)
    assert player.wallet["balance"] == 0

    world.advance(days=2)
    now = player.purchase(bought)
    assert (now["status"], now["refunded"], now["refunds"][0]["status"]) == ("credited", 0, "failed")
    assert (player.holds, now["refund_offer"]["amount"]) == ({"paid": 1000, "free": 70}, 970)
    assert Operation.objects.get(kind="refund").attention == "credits_returned"
    news = [event["type"] for event in world.events("purchase.")]
    assert (news.count("purchase.credited"), news[-1]) == (1, "purchase.restored")


def test_a_refund_that_succeeds_after_it_failed_takes_the_credits_again(world, player, provider):
    bought = player.buy(bonus=100)
    world.sim("faults", lost_reply_rate=1)
    [refund] = player.refund_card(bought)["refunds"]
    with locking(Subledger.of(refund["id"])) as tx:
        operation = tx.get(Operation, refund["id"])
        findings.resolve(tx, operation, succeeded=False, reference="", reason="Not on the dashboard")
    assert player.spend(400)["balance"] == 700

    world.sim("faults")
    world.advance(minutes=1)
    assert (player.purchase(bought)["status"], player.holds) == ("refunded", {"debt": 400})


def test_a_refund_at_the_dashboard_takes_its_share_of_the_credits(world, player):
    bought = player.buy(bonus=100)
    player.refund_at_dashboard(bought, 300)
    assert player.holds == {"paid": 700, "free": 70}
    player.refund_card(bought)
    world.advance(seconds=2)
    assert (player.holds, world.moved()) == ({}, [("capture", 1000), ("refund", 300), ("refund", 700)])


def test_a_refund_does_not_wait_for_the_merchants_funds(world, player):
    bought = player.buy()
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 1000, "currency": "EUR"})
    assert (player.refund_card(bought)["status"], world.funds()) == ("refunded", (0, 0, 0, 1000))
