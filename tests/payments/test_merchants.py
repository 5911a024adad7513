from datetime import timedelta

import pytest

from tests.factories import MerchantFactory
from tests.world import at_once

STRIPE_DISPUTE_FEE = 1500


def pay_out(world, amount, merchant="shop"):
    return world.post("payouts", {"merchant": merchant, "amount": amount, "currency": "EUR"})


def transfer(world, payer, payee, amount):
    return world.post("transfers", {"from": payer, "to": payee, "amount": amount, "currency": "EUR"})


def settled(world, amount, **more):
    payment = world.pay(amount, **more)
    world.advance(days=2, minutes=1)
    return payment


def test_creating_a_merchant_is_safe_to_repeat(world):
    details = {"id": "hotel", "name": "Hotel"}
    first = world.post("merchants", details, key=None)
    assert (first.http, *first.pick("fee_bps", "settlement_days", "balances")) == (201, 0, 2, {})
    assert world.post("merchants", details) == first
    assert world.post("merchants", details | {"name": "Other"})["code"] == "already_exists"


def test_funds_go_from_held_to_paid_out(world, provider):
    world.post("merchants/shop/settings", {"payout_provider": provider, "fee_bps": 1000})
    payment = world.hold(1000)
    world.on(payment, "captures", 1000), world.on(payment, "refunds", 100)
    world.advance(hours=47)
    assert world.funds() == (0, 900, 0, 0)
    assert pay_out(world, 1)["code"] == "insufficient_funds"
    world.advance(hours=2)
    assert world.funds() == (0, 0, 810, 0)

    payout = pay_out(world, 810)
    world.advance(minutes=1)
    assert world.get(f"payouts/{payout['id']}")["status"] == "succeeded"
    assert (world.funds(), world.moved("acct_ok")) == ((0, 0, 0, 0), [("payout", 810)])


def test_each_capture_waits_its_own_delay_and_the_fee_is_rounded_once(world):
    world.post("merchants/shop/settings", {"fee_bps": 290, "fixed_fees": {"EUR": 25}})
    payment = world.hold(1034)
    world.on(payment, "captures", 517)
    world.advance(days=1)
    world.on(payment, "captures", 517)
    world.advance(hours=25)
    assert world.funds() == (0, 517, 517 - 14 - 25, 0)
    world.advance(days=1)
    assert (world.payment(payment)["fee"], world.funds()) == (29 + 25, (0, 0, 1034 - 54, 0))


@pytest.mark.parametrize("capture", ["manual", "automatic"])
def test_a_capture_that_fails_after_it_settled_and_is_made_again_pays_one_fee(world, capture):
    world.provider = "adyen"
    world.post("merchants/shop/settings", {"fee_bps": 1000, "fixed_fees": {"EUR": 25}, "settlement_days": 0})
    payment = world.pay(1000, "tok_recaptured", capture)
    if capture == "manual":
        world.on(payment, "captures", 1000)

    for hours, fee, available in [(1, 125, 875), (24, 0, 0), (24, 125, 875)]:
        world.advance(hours=hours)
        assert (world.payment(payment)["fee"], world.funds()) == (fee, (0, 0, available, 0))


def test_a_capture_that_the_provider_has_not_confirmed_does_not_settle(world):
    payment = world.hold(1000)
    world.on(payment, "captures", 400)
    world.advance()
    world.sim("faults", rate_limited_rate=1)
    world.on(payment, "captures", 600)
    world.set_clock(world.now.replace(day=8))
    world.advance()
    assert world.funds() == (0, 600, 400, 0)


def test_a_refund_needs_funds_once_the_payment_is_paid_out(world):
    payment = settled(world, 1000)
    pay_out(world, 900)
    assert world.on(payment, "refunds", 101)["code"] == "insufficient_funds"
    assert world.on(payment, "refunds", 100)["status"] == "succeeded"


@pytest.mark.parametrize("account", ["acct_returned", "acct_failed", "acct_refused"])
def test_a_payout_that_fails_or_comes_back_restores_the_funds(world, provider, account):
    world.post("merchants/shop/settings", {"payout_provider": provider, "payout_account": account})
    settled(world, 1000)
    pay_out(world, 700)
    world.advance(days=3)
    assert [payout["status"] for payout in world.get("payouts?merchant=shop")["results"]] == ["failed"]
    assert world.funds() == (0, 0, 1000, 0)


@pytest.mark.parametrize("account", ["acct_lost_reply", "acct_lost_request"])
def test_a_payout_with_a_lost_answer_is_paid_once(world, provider, account):
    world.post("merchants/shop/settings", {"payout_provider": provider, "payout_account": account})
    settled(world, 1000)
    assert pay_out(world, 700)["status"] == "processing"
    world.advance(minutes=5)
    assert (world.moved(account), world.funds()) == ([("payout", 700)], (0, 0, 300, 0))


def test_taking_away_the_payout_account_stops_payouts(world):
    assert world.post("merchants/shop/settings", {"fee_bps": 1})["payout_account"] == "acct_ok"
    world.post("merchants/shop/settings", {"payout_account": None})
    assert pay_out(world, 1)["code"] == "no_payout_account"


def test_payouts_on_a_schedule_take_what_is_available(world):
    world.post("merchants/shop/settings", {"payout_every_days": 7})
    settled(world, 1000), settled(world, 500, currency="JPY")
    assert world.moved("acct_ok") == []
    world.advance(days=12)
    assert sorted(world.moved("acct_ok")) == [("payout", 500), ("payout", 1000)]


def test_racing_payouts_and_opposite_transfers_never_overdraw(world):
    MerchantFactory(id="other")
    world.pay(1000, merchant="other"), settled(world, 1000)
    there, back = (lambda: transfer(world, "shop", "other", 300)), (lambda: transfer(world, "other", "shop", 300))
    replies = at_once(*[there, back, lambda: pay_out(world, 300)] * 8)

    assert {reply.get("code") for reply in replies} == {None, "insufficient_funds"}
    paid_out = sum(amount for _, amount in world.moved("acct_ok"))
    assert world.funds()[2] + world.funds("other")[2] + paid_out == 2000


def test_captures_webhooks_and_settlement_on_one_merchant_do_not_deadlock(world):
    world.provider = "adyen"
    world.post("merchants/shop/settings", {"settlement_days": 0})
    holds = [world.hold(1000, f"tok_ok-{n}") for n in range(50)]
    for n in range(50):
        world.pay(1000, f"tok_lost_reply-{n}")
    captures = [lambda hold=hold: world.on(hold, "captures", 1000).http for hold in holds]
    statuses = at_once(*captures, lambda: world.sim("tick"), lambda: world.run_job("settle_payments"))
    world.advance(minutes=2)
    assert (statuses[:50], world.funds()) == ([201] * 50, (0, 0, 100_000, 0))


def test_an_open_dispute_takes_the_money_once_and_blocks_refunds(world, provider):
    fee = STRIPE_DISPUTE_FEE if provider == "stripe" else 0
    payment = world.pay(6400)
    dispute = world.dispute(payment, 6400)
    refusal = world.on(payment, "refunds", 6400)
    assert (refusal["code"], world.funds()) == ("payment_disputed", (0, 0, 0, fee))
    assert world.payment(payment)["disputes"][0]["provider_reference"] in refusal["detail"]

    world.end_dispute(dispute, "lost")
    assert world.on(payment, "refunds", 1)["code"] == "exceeds_captured"
    assert (world.payment(payment)["disputed"], world.funds()) == (6400, (0, 0, 0, fee))


def test_a_won_dispute_returns_the_money_and_a_second_chargeback_takes_it_again(world, provider):
    fee = STRIPE_DISPUTE_FEE if provider == "stripe" else 0
    payment = settled(world, 6400)
    dispute = world.dispute(payment, 4000)
    world.end_dispute(dispute, "won")
    assert (world.payment(payment)["disputed"], world.funds()) == (0, (0, 0, 6400 - fee, 0))
    world.end_dispute(dispute, "lost")
    assert (world.payment(payment)["disputed"], world.funds()) == (4000, (0, 0, 2400 - fee, 0))


def test_an_inquiry_moves_no_money(world, provider):
    payment = world.pay(1000)
    world.dispute(payment, 1000, inquiry=True)
    assert [dispute["status"] for dispute in world.payment(payment)["disputes"]] == ["inquiry"]
    assert world.funds() == (0, 1000, 0, 0)


def test_payments_that_settle_together_repay_a_debt_once(world):
    world.provider = "adyen"
    payment = settled(world, 1000)
    pay_out(world, 1000)
    world.dispute(payment, 1000)
    for _ in range(3):
        world.pay(700)
    world.set_clock(world.now + timedelta(days=3))
    assert (world.run_job("settle_payments"), world.funds()) == (3, (0, 0, 1100, 0))


def test_disputes_beyond_the_funds_become_debt_that_is_repaid_first(world):
    world.provider = "adyen"
    payment = settled(world, 1000)
    pay_out(world, 900)
    world.dispute(payment, 800), world.dispute(payment, 1100)
    assert (world.payment(payment)["disputed"], world.funds()) == (1900, (0, 0, 0, 1800))
    assert pay_out(world, 1)["code"] == "insufficient_funds"
    settled(world, 2000)
    assert world.funds() == (0, 0, 200, 0)
