import pytest

from tests.wallets.test_reports import write_off


def test_spent_credits_become_debt_that_the_next_purchase_repays(player, provider):
    bought = player.buy()
    player.spend(700)
    player.charge_back(bought)
    assert player.wallet.pick("balance", "debt", "blocked") == (-700, 700, True)
    assert (player.purchase(bought)["status"], player.spend(1)["code"]) == ("charged_back", "wallet_blocked")

    second = player.buy()
    assert player.wallet.pick("balance", "debt", "blocked") == (300, 0, False)
    assert player.purchase(second)["refund_offer"]["amount"] == 300


def test_a_win_returns_each_credit_to_its_lot_and_a_second_chargeback_takes_it_again(world, player, provider):
    bought = player.buy(bonus=100)
    player.spend(800)
    player.grant(50)
    dispute = player.charge_back(bought)
    player.buy(credits=500)
    assert player.holds == {"debt": 250}

    world.end_dispute(dispute, "won")
    assert (player.purchase(bought)["status"], player.lots) == ("credited", [300, 0, 50, 500])
    world.end_dispute(dispute, "lost")
    assert (player.purchase(bought)["status"], player.holds) == ("charged_back", {"debt": 250})


def test_a_partial_chargeback_takes_its_share_once_and_leaves_the_rest_refundable(world, player):
    player.buy(credits=7)
    bought = player.buy(price=999, bonus=100)
    dispute = player.charge_back(bought, 333)
    assert player.lots == [7, 666, 66]
    assert player.refund_card(bought)["code"] == "payment_disputed"
    world.end_dispute(dispute, "lost")
    assert player.lots == [7, 666, 66]

    assert player.refund_card(bought)["refunded"] == 665
    world.advance(seconds=2)
    assert player.holds == {"paid": 7}


@pytest.mark.parametrize(
    ("spent", "disputed", "debt"), [(0, 1000, 0), (400, 1000, 400), (400, 400, 400), (400, 100, 100)]
)
def test_a_chargeback_after_a_refund_takes_no_credit_twice(world, player, spent, disputed, debt):
    bought = player.buy()
    if spent:
        player.spend(spent)
    player.refund_card(bought)
    dispute = player.charge_back(bought, disputed)
    assert player.wallet.pick("balance", "debt") == (-debt, debt)
    world.end_dispute(dispute, "won")
    assert (player.purchase(bought)["status"], player.holds) == ("refunded", {})


def test_a_refund_that_fails_during_a_chargeback_returns_nothing_until_the_win(world, player, provider):
    bought = player.buy("tok_refund_fails")
    player.spend(400)
    player.refund_card(bought)
    dispute = player.charge_back(bought)
    world.advance(days=2)
    assert (player.purchase(bought)["refunded"], player.holds) == (0, {"debt": 400})
    world.end_dispute(dispute, "won")
    assert player.holds == {"paid": 600}


def test_an_inquiry_takes_nothing(world, player):
    world.dispute(player.buy()["payment"], 1000, inquiry=True)
    assert player.holds == {"paid": 1000}


def test_an_item_refund_repays_the_debt_that_the_item_left(player):
    bought, spent = player.buy(), player.spend(700)
    player.charge_back(bought)
    player.refund_item(spent)
    assert (player.holds, player.wallet["blocked"]) == ({}, False)


def test_a_grant_that_repaid_debt_comes_back_as_free_credits(world, player):
    bought, spent = player.buy(), player.spend(1000)
    world.end_dispute(player.charge_back(bought, 500), "lost")
    player.grant(500, days=1)
    player.refund_item(spent)
    assert player.holds == {"paid": 500, "free": 500}
    world.advance(days=2)
    assert player.holds == {"paid": 500}


def test_a_purchase_that_repaid_debt_is_refundable_again_when_the_items_come_back(world, player):
    first, spent = player.buy(), player.spend(1000)
    player.charge_back(first)
    player.charge_back(player.buy())  # It covered the first, and the third covers it in turn.
    third = player.buy()
    player.refund_item(spent)
    assert player.lots == [0, 0, 1000]
    assert player.refund_card(third)["refunded"] == 1000


def test_a_win_does_not_revive_a_grant_that_has_lapsed_since(world, player):
    bought = player.buy()
    player.spend(1000)
    player.grant(300, days=1)
    dispute = player.charge_back(bought)
    world.advance(days=2)
    assert player.holds == {"debt": 700}
    world.end_dispute(dispute, "won")
    assert player.holds == {}


@pytest.mark.parametrize(("token", "after"), [("tok_capture_fails", {"debt": 300}), ("tok_recaptured", {"paid": 800})])
def test_a_capture_that_fails_late_takes_the_credits_back(world, player, token, after):
    world.provider = "adyen"
    player.buy(token, bonus=100)
    player.spend(300)
    world.advance(hours=30)
    assert player.holds == {"debt": 300}
    world.advance(days=2)
    assert player.holds == after


def test_a_capture_that_fails_after_a_refund_takes_no_credit_twice(world, player):
    world.provider = "adyen"
    bought = player.buy("tok_capture_fails")
    player.spend(300)
    player.refund_card(bought)
    world.advance(days=2)
    assert player.holds == {"debt": 300}


def test_credits_that_return_after_a_write_off_are_refundable_only_as_far_as_they_were_paid(world, player):
    bought, spent = player.buy(), player.spend(1000)
    world.end_dispute(player.charge_back(bought, 400), "lost")
    write_off()
    player.refund_item(spent)
    assert player.refund_card(bought)["refunded"] == 600
    assert player.purchase(bought)["refund_offer"]["amount"] == 0
