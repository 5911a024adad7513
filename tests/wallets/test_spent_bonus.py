"""A bonus comes with the money, so what was spent of it counts against a refund."""

import itertools

import pytest

from core.db.transaction import locking
from core.models import Subledger
from payments.models import Operation
from payments.operations import findings
from tests.wallets.test_reports import liability, write_off


def earned(world):
    """The revenue from credits, and the value of those that are left."""
    value = liability(world)["paid_value", "EUR"]
    return -value.get("spent", 0) - value.get("item_refunds", 0), value.get("closing", 0)


@pytest.mark.parametrize(("spent", "refunded"), [(0, 1000), (50, 950), (200, 800), (400, 600), (999, 1)])
def test_a_refund_pays_the_price_less_all_that_was_spent(world, player, provider, spent, refunded):
    bought = player.buy(bonus=200)
    if spent:
        player.spend(spent)
    held = player.wallet
    offer = {"amount": refunded, "credits": held["paid"], "bonus_credits": held["free"]}
    assert player.purchase(bought)["refund_offer"] == offer

    player.refund_card(bought, expected_amount=refunded)
    world.advance(seconds=2)
    assert (world.moved(), player.holds) == ([("capture", 1000), ("refund", refunded)], {})
    assert earned(world) == (spent, 0)
    player.assert_history_adds_up()


def test_a_player_who_spent_the_price_keeps_the_rest_and_gets_no_refund(player):
    bought = player.buy(bonus=200)
    player.spend(1000)
    assert (player.refund_card(bought)["code"], player.holds) == ("nothing_to_refund", {"paid": 200})


def test_a_later_purchases_bonus_is_spent_first_and_counts_against_that_purchase(player):
    first, second = player.buy(), player.buy(price=2000, bonus=200)
    player.spend(300)
    assert (player.refund_card(second)["refunded"], player.holds) == (1600, {"paid": 900})
    assert (player.refund_card(first)["refunded"], player.holds) == (900, {})


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_items_that_come_back_after_a_refund_are_refundable_up_to_the_price(world, player, order):
    bought = player.buy(bonus=200)
    spends = [player.spend(150), player.spend(100), player.spend(70)]
    refunded = player.refund_card(bought)["refunded"]
    assert refunded == 680
    for spent in (spends[place] for place in order):
        player.refund_item(spent)
        assert player.holds == {"paid": spent["price"]}
        refunded += spent["price"]
        assert player.refund_card(bought)["refunded"] == refunded
    assert (refunded, player.holds, earned(world)) == (1000, {}, (0, 0))


def test_a_bonus_that_comes_back_before_the_refund_costs_nothing(player):
    bought = player.buy(bonus=200)
    player.refund_item(player.spend(250))
    assert (player.refund_card(bought)["refunded"], player.holds) == (1000, {})


@pytest.mark.parametrize("item_comes_back", [False, True])
def test_a_refund_that_fails_leaves_the_wallet_as_if_it_had_not_been_asked(world, player, provider, item_comes_back):
    bought, spent = player.buy("tok_refund_fails", bonus=200), player.spend(150)
    player.refund_card(bought)
    if item_comes_back:
        player.refund_item(spent)
    world.advance(days=2)
    assert (player.holds, earned(world)) == ({"paid": 1000, "free": 200 if item_comes_back else 50}, (0, 1000))
    assert player.purchase(bought)["refund_offer"]["amount"] == (1000 if item_comes_back else 850)


def test_a_refund_that_succeeds_after_it_failed_empties_the_wallet_again(world, player, provider):
    bought = player.buy(bonus=200)
    player.spend(150)
    world.sim("faults", lost_reply_rate=1)
    [refund] = player.refund_card(bought)["refunds"]
    with locking(Subledger.of(refund["id"])) as tx:
        operation = tx.get(Operation, refund["id"])
        findings.resolve(tx, operation, succeeded=False, reference="", reason="Not on the dashboard")
    assert player.holds == {"paid": 1000, "free": 50}
    world.sim("faults")
    world.advance(minutes=1)
    assert (world.moved()[1:], player.holds) == ([("refund", 850)], {})


@pytest.mark.parametrize("spent", [100, 200, 300])
def test_bonus_that_a_dashboard_refund_took_is_not_counted_twice(world, player, spent):
    bought = player.buy(bonus=200)
    player.spend(spent)
    player.refund_at_dashboard(bought, 300)
    assert (player.refund_card(bought)["refunded"], player.holds) == (1000 - spent, {})


def test_a_chargeback_after_the_refund_makes_the_spent_bonus_debt(world, player):
    bought, spent = player.buy(bonus=200), player.spend(200)
    player.refund_card(bought)
    dispute = player.charge_back(bought, 200)
    assert player.holds == {"debt": 200}
    player.refund_item(spent)
    assert player.holds == {}
    world.end_dispute(dispute, "won")
    assert (player.refund_card(bought)["refunded"], player.holds) == (1000, {})


def test_a_bonus_that_repaid_a_debt_counts_as_spent_until_it_is_returned(world, player):
    first = player.buy(credits=100, bonus=200)
    player.spend(200)
    second = player.buy(bonus=200)
    dispute = player.charge_back(first)
    assert player.holds == {"paid": 1000}
    assert (player.refund_card(second)["refunded"], player.holds) == (800, {})
    world.end_dispute(dispute, "won")
    assert (player.refund_card(second)["refunded"], player.holds) == (1000, {"paid": 100})


def test_bonus_that_was_written_off_is_not_charged_for_again(world, player):
    bought = player.buy(bonus=200)
    player.spend(200)
    in_paid_credits = player.spend(1000)
    world.end_dispute(player.charge_back(bought, 500), "lost")
    write_off()
    player.refund_item(in_paid_credits)
    assert (player.refund_card(bought)["refunded"], player.holds) == (400, {})
