"""Payouts from the platform's balance account at Adyen."""

import pytest

from payments.models import Merchant, Operation, ProviderEvent, Step


@pytest.fixture
def funded(world):
    world.provider = "adyen"
    world.pay(5000)
    world.advance(days=3)


def pay_out(world, account):
    Merchant.objects.update(payout_provider="adyen", payout_account=account)
    assert world.post("payouts", {"merchant": "shop", "amount": 2000, "currency": "EUR"}).http == 201
    return Operation.objects.filter(kind="payout")


@pytest.mark.parametrize("account", ["acct_ok", "acct_pending", "acct_lost_reply"])
def test_a_payout_waits_for_funds_and_is_paid_once(world, funded, account):
    world.sim("accounts", provider="adyen", plain=True, balance=-2901)
    payout = pay_out(world, account)
    world.advance(minutes=8)
    assert payout.values_list("status", "failure_code").get() == ("queued", "balance_insufficient")
    world.advance(minutes=30)
    assert (world.moved(account), world.events("payout.failed"), world.funds()[2]) == ([], [], 3000)
    world.sim("accounts", provider="adyen", plain=True, balance=-2900)
    world.advance(hours=1)
    [paid] = world.movements(account)
    assert payout.values_list("status", "provider_reference").get() == ("succeeded", paid["reference"])
    assert set(ProviderEvent.objects.values_list("status", flat=True)) == {"applied"}


def test_a_merchants_transfer_instrument_fails_with_the_cure(world, funded):
    payout = pay_out(world, "SE322KH223222F5GXZFNM3BGP")
    world.advance()
    assert (payout.get().failure_code, world.funds()[2]) == ("invalid_account", 5000)
    assert "Use the merchant's balance account" in Step.objects.get(type="payout.failed").detail
