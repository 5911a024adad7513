"""A record keeps the terms that it was made with, and a refund costs the merchant the same whenever it comes."""

import pytest

from console.models import StaffAction
from payments.models import ProviderPause
from tests.console.staff import Staff


def set_terms(world, **terms):
    assert world.post("merchants/shop/settings", terms).http == 200


def pay_out(world, amount):
    return world.post("payouts", {"merchant": "shop", "amount": amount, "currency": "EUR"})


def paid_out(world, amount=10_000):
    payment = world.pay(amount)
    world.advance(days=2, minutes=1)
    assert pay_out(world, world.funds()[2]).http == 201
    return payment


@pytest.mark.parametrize("capture", ["automatic", "manual"])
def test_a_payment_keeps_its_fee_and_its_delay(world, provider, capture):
    set_terms(world, fee_bps=1000)
    payment = world.pay(10_000, capture=capture)
    set_terms(world, fee_bps=2000, fixed_fees={"EUR": 25}, settlement_days=30, keep_fee_on_refund=True)
    if capture == "manual":
        world.on(payment, "captures", 10_000)
    world.advance(days=2, minutes=5)
    assert (world.payment(payment)["fee"], world.funds()) == (1000, (0, 0, 9000, 0))

    world.on(payment, "refunds", 10_000)
    assert (world.payment(payment)["fee"], world.funds()) == (0, (0, 0, 0, 0))


@pytest.mark.parametrize("account", ["acct_ok-new", None])
def test_a_payout_goes_to_the_account_that_it_was_asked_for(world, provider, account):
    set_terms(world, payout_provider=provider)
    world.pay(1000)
    world.advance(days=3)
    ProviderPause.objects.create(provider=provider, reason="Incident")
    pay_out(world, 1000)
    set_terms(world, payout_account=account)
    ProviderPause.objects.all().delete()
    world.advance(minutes=5)
    assert (world.moved("acct_ok"), world.moved("acct_ok-new")) == ([("payout", 1000)], [])


@pytest.mark.parametrize("days_later", [1, 3])
@pytest.mark.parametrize(("refunds", "fee"), [([10_000], 0), ([4000], 625), ([3333, 3333, 3334], 0), ([9990], 10)])
def test_a_refund_returns_its_share_of_the_fee_whenever_it_comes(world, provider, days_later, refunds, fee):
    set_terms(world, fee_bps=1000, fixed_fees={"EUR": 25})
    payment = world.pay(10_000)
    world.advance(days=days_later)
    assert [world.on(payment, "refunds", amount).http for amount in refunds] == [201] * len(refunds)
    world.advance(days=3)
    assert (world.payment(payment)["fee"], world.funds()) == (fee, (0, 0, 10_000 - sum(refunds) - fee, 0))


def test_a_refund_at_the_dashboard_returns_the_fee_too(world, provider):
    set_terms(world, fee_bps=1000)
    payment = world.pay(10_000)
    world.advance(days=3)
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=10_000)
    world.advance(minutes=1)
    assert (world.payment(payment)["fee"], world.funds()) == (0, (0, 0, 0, 0))


def test_the_fee_is_due_again_when_the_refund_fails(world, provider):
    set_terms(world, fee_bps=1000)
    payment = world.pay(10_000, "tok_refund_fails")
    world.advance(days=3)
    world.on(payment, "refunds", 4000)
    assert world.funds() == (0, 0, 5400, 0)
    world.advance(days=2)
    assert (world.payment(payment)["fee"], world.funds()) == (1000, (0, 0, 9000, 0))


def test_terms_can_keep_the_fee(world):
    set_terms(world, fee_bps=1000, keep_fee_on_refund=True)
    payment = world.pay(10_000)
    world.advance(days=3)
    assert world.on(payment, "refunds", 10_000)["code"] == "insufficient_funds"
    assert (world.payment(payment)["fee"], world.funds()) == (1000, (0, 0, 9000, 0))
    assert world.on(payment, "refunds", 10_000, allow_debt=True).http == 201
    assert (world.payment(payment)["fee"], world.funds()) == (1000, (0, 0, 0, 1000))


def test_pending_funds_cover_refunds_once(world, provider):
    payment = paid_out(world)
    world.pay(5000), world.hold(9000)
    assert world.on(payment, "refunds", 3000).http == 201
    assert world.on(payment, "refunds", 2001)["code"] == "insufficient_funds"
    assert world.on(payment, "refunds", 2000).http == 201
    world.advance(days=3)
    assert world.funds() == (9000, 0, 0, 0)


def test_a_refund_that_makes_debt_needs_a_second_person(world):
    payment = paid_out(world, 1000)
    page = Staff("support").find(payment["id"]).click("Refund")
    assert "it puts the merchant in debt" in page
    assert "Waiting for approval" in page.confirm()
    assert world.payment(payment)["refunded"] == 0

    Staff("finance").open(StaffAction, StaffAction.objects.get().pk).click("Approve").confirm()
    assert (world.payment(payment)["refunded"], world.funds()) == (1000, (0, 0, 0, 1000))


@pytest.mark.parametrize("days", [0, 3])
def test_a_dispute_that_is_won_leaves_the_same_fee_before_and_after_settlement(world, days):
    set_terms(world, fee_bps=1000)
    payment = world.pay(10_000)
    world.advance(days=days)
    world.end_dispute(world.dispute(payment, 10_000), "won")
    world.advance(days=3)
    assert (world.payment(payment)["fee"], world.funds()) == (1000, (0, 0, 7500, 0))


def test_the_providers_fee_for_a_dispute_does_not_lower_the_platforms(world):
    set_terms(world, fee_bps=1000)
    payment = world.pay(10_000)
    world.end_dispute(world.dispute(payment, 3000), "lost")
    world.advance(days=3)
    assert (world.payment(payment)["fee"], world.funds()) == (700, (0, 0, 4800, 0))
