"""What a payment keeps of its method, and the rules that know a card by its fingerprint."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from core.db.transaction import locking
from core.models import Subledger
from payments import risk
from payments.models import Payment, RiskRule
from payments.providers.adyen import methods as adyen
from payments.providers.methods import Method
from payments.providers.stripe import StripeProvider
from payments.providers.stripe import methods as stripe
from sandbox.simulator import methods as simulated
from sandbox.simulator.records import INCOMING
from tests.world import at_once


def block(subject):
    RiskRule.objects.create(kind="blocked_card", subject=subject)


def net(world, token):
    return sum(amount if kind in INCOMING else -amount for kind, amount in world.moved(token))


@pytest.mark.parametrize("token", ["tok_ok", "tok_webhook_first", "tok_lost_reply"])
def test_a_payment_keeps_its_method(world, provider, token):
    payment = world.pay(token=token)
    world.advance(minutes=1)
    method = world.payment(payment)["method"]
    assert (method["type"], method["brand"], method["exp_month"], method["exp_year"]) == ("card", "visa", 3, 2037)
    assert (method["last4"], method["fingerprint"]) == (simulated.last4(token), simulated.fingerprint(provider, token))
    assert (len(method["authorization_code"]), len(method["network_transaction_id"])) == (6, 15)


def test_authentication_and_the_banks_references_are_kept(world, provider):
    payment = world.hold(token="tok_needs_action")
    world.sim(f"authenticate/{payment['provider_reference']}", result="passed")
    world.advance(seconds=2)
    world.on(payment, "captures", 1000)
    world.advance()
    world.on(payment, "refunds", 300)
    world.advance()
    shown = world.payment(payment)
    assert (shown["method"]["authentication"], shown["method"]["eci"]) == ("authenticated", "05")
    assert ("acquirer_reference" in shown["method"]) == (provider == "adyen")
    assert len(shown["operations"][-1]["bank_reference"]) == 23


def test_a_detail_that_only_the_webhook_has_is_added(world, monkeypatch):
    world.provider = "adyen"
    monkeypatch.setattr("payments.providers.adyen.provider.read_method", lambda reply: Method(last4="0000"))
    payment = world.pay()
    world.advance()
    assert world.payment(payment)["method"]["fingerprint"] == simulated.fingerprint("adyen", "tok_ok")


@pytest.mark.parametrize("bad", [None, True, 1.5, [], {"a": 1}, "", "a\0", "\ud800", "x" * 5000, "4111111111111111/x"])
def test_a_bad_value_is_dropped(bad):
    card = {"last4": bad, "exp_month": bad, "exp_year": bad, "wallet": bad, "three_d_secure": bad, "brand": "visa"}
    assert stripe.read_method({"type": "card", "card": card}) == Method(type="card", brand="visa")
    assert stripe.read_method(bad) is stripe.read_refund_reference({"destination_details": bad}) is None
    item = {"paymentMethod": "mc_applepay", "additionalData": {"cardSummary": bad, "expiryDate": bad}}
    assert adyen.read_method(item) == Method(type="card", brand="mastercard", wallet="apple_pay")
    assert adyen.read_method({"additionalData": bad}) is None


@pytest.mark.parametrize("by", ["token", "fingerprint"])
@pytest.mark.parametrize("capture", ["automatic", "manual"])
def test_a_new_token_of_a_blocked_card_pays_nothing(world, provider, by, capture):
    first = world.pay(token="tok_declined-1~anna")
    block("tok_declined-1~anna" if by == "token" else first["method"]["fingerprint"])

    payment = world.pay(token="tok_ok-2~anna", capture=capture)
    assert payment.pick("status", "failure_code", "remaining", "refundable") == ("blocked", "blocked_card", 0, 0)
    assert bool(payment["authorized"]) == (provider == "adyen")  # Stripe can be asked first.
    world.advance(days=8)
    assert (net(world, "tok_ok-2~anna"), world.funds()) == (0, (0, 0, 0, 0))
    assert all(operation["status"] == "succeeded" for operation in world.payment(payment)["operations"][1:])
    assert {event["type"] for event in world.events("payment.")} == {"payment.declined", "payment.blocked"}

    again = world.pay(token="tok_ok-2~anna")
    assert (again["status"], again["operations"], world.pay(token="tok_ok-2")["status"]) == ("blocked", [], "captured")


def test_a_blocked_card_buys_no_credits_and_no_booking(world, provider):
    block(simulated.fingerprint(provider, "anna"))
    purchase, plan = world.buy("tok_ok-1~anna"), world.book(token="tok_ok-2~anna")
    world.advance(days=4)
    assert (purchase["status"], plan["status"], world.wallet()["balance"]) == ("failed", "declined", 0)
    assert world.plan().pick("paid", "refunded") == (0, 0)
    assert (net(world, None), world.funds()) == (0, (0, 0, 0, 0))


@pytest.mark.parametrize("token", ["tok_refund_fails", "tok_capture_fails", "tok_recaptured"])
def test_a_rejected_payment_stays_blocked_whatever_follows(world, token):
    world.provider = "adyen"
    block(simulated.fingerprint("adyen", "anna"))
    purchase = world.buy(f"{token}~anna")
    world.advance(days=5)
    assert (Payment.objects.get().status, purchase["status"], world.wallet()["balance"]) == ("blocked", "failed", 0)
    assert bool(net(world, None)) == (token == "tok_refund_fails")


def test_the_default_velocity_counts_new_tokens_and_declines_with_no_extra_call(world, provider, settings, monkeypatch):
    settings.CARD_PAYMENTS_PER_HOUR = 3
    monkeypatch.delattr(StripeProvider, "describe_card")
    monkeypatch.delattr("payments.providers.base.Provider.describe_card")
    tokens = ["tok_declined-1~anna", "tok_ok-2~anna", "tok_ok-2~anna", "tok_ok-3~anna", "tok_ok-2~anna", "tok_ok-3"]
    codes = [world.pay(token=token)["failure_code"] for token in tokens]
    assert codes[1:] == ["", "", "velocity", "velocity", ""]
    world.advance(minutes=61)
    assert net(world, "tok_ok-3~anna") == 0
    assert world.pay(token="tok_ok-4~anna")["status"] == "captured"


def test_new_tokens_in_one_instant_count_each_other(world, provider):
    RiskRule.objects.create(kind="velocity", limit=2)
    payments = at_once(*(lambda n=n: world.pay(token=f"tok_ok-{n}~anna") for n in range(6)))
    world.advance(minutes=1)
    assert sorted(world.payment(payment)["status"] for payment in payments) == ["blocked"] * 4 + ["captured"] * 2


def test_the_default_rules_take_two_statements_in_all(world):
    payment = Payment(token="tok_new", provider="stripe", amount=1, currency="EUR", cardholder_present=True)
    with locking(Subledger.named("payment", "a"), risk._card_lock("tok_new")) as tx:
        with CaptureQueriesContext(connection) as statements:
            assert risk.screen(tx, payment) == ""
            payment.fingerprint = "new"
            assert risk.objection_to_card(tx, payment) == ""
        assert len(statements) == 2


def test_a_booking_bars_a_card_under_any_token(world, provider):
    assert world.book(token="tok_stolen~anna")["status"] == "declined"
    plan = world.book(token="tok_ok~anna")
    world.advance()
    assert (plan["status"], plan["charges"][0]["failure_code"]) == ("declined", "lost_or_stolen")
    assert net(world, None) == 0
    assert world.book(token="tok_ok~bob")["status"] == "active"
