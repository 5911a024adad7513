"""What people do to our payments at a provider's own dashboard."""

import itertools
from datetime import timedelta

import pytest

from payments.models import Operation, ProviderPause
from sandbox.trials import judge
from tests.console.test_operations import alarms
from tests.payments.signed import adyen_item, from_adyen, from_stripe

FIGURES = ("status", "captured", "remaining", "released")


def at_dashboard(world, action, payment, **body):
    return world.sim(action, provider_reference=payment["provider_reference"], **body)


def assert_all_is_followed(world):
    world.advance(minutes=5)
    assert (judge.reconciliation_breaks(), alarms()) == ([], {})


@pytest.mark.parametrize("amount", [10_000, 6000])
def test_a_capture_is_booked_and_settles(world, provider, amount):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=amount)
    world.advance()
    assert world.payment(payment).pick(*FIGURES) == ("captured", amount, 0, 10_000 - amount)
    assert_all_is_followed(world)
    world.advance(days=8)
    assert (world.payment(payment)["status"], world.funds()) == ("captured", (0, 0, amount, 0))


def test_we_can_capture_what_a_partial_capture_left(world, provider):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=3000, final=False)
    world.advance()
    assert world.payment(payment).pick(*FIGURES) == ("authorized", 3000, 7000, 0)
    world.on(payment, "captures", 3000, final=True)
    assert_all_is_followed(world)
    assert world.payment(payment).pick(*FIGURES) == ("captured", 6000, 0, 4000)


def test_a_capture_and_its_refund_end_the_same_in_any_order_and_when_repeated(world, provider, intercepted):
    for order in itertools.permutations(range(3)):
        payment = world.hold(10_000)
        world.advance()
        intercepted.clear()
        at_dashboard(world, "captures", payment, amount=6000)
        at_dashboard(world, "refunds", payment, amount=4000)
        world.sim("tick")
        assert len(intercepted) == 3
        for index in order * 2:
            intercepted[index]()
        world.advance(minutes=1)
        assert world.payment(payment).pick(*FIGURES, "refunded") == ("captured", 6000, 0, 4000, 4000)
    assert world.funds() == (0, 6 * 2000, 0, 0)


@pytest.mark.parametrize("ours", [2500, 6000, 10_000, "cancel"])
@pytest.mark.parametrize("obstacle", ["paused", "outage", "none"])
def test_a_capture_overtakes_a_call_of_ours(world, provider, ours, obstacle):
    payment = world.hold(10_000)
    world.advance()
    if obstacle == "paused":
        ProviderPause.objects.create(provider=provider, reason="Their outage")
    world.sim("faults", outage=obstacle == "outage")
    at_dashboard(world, "captures", payment, amount=6000)
    asked = world.on(payment, "cancel") if ours == "cancel" else world.on(payment, "captures", ours)
    assert asked.http < 300
    world.work()
    world.advance(seconds=10)
    world.sim("faults")
    ProviderPause.objects.all().delete()
    assert_all_is_followed(world)
    assert world.payment(payment).pick(*FIGURES) == ("captured", 6000, 0, 4000)
    assert world.funds() == (0, 6000, 0, 0)


@pytest.mark.parametrize("theirs", [2000, 3000])
def test_a_partial_capture_beside_one_of_ours_whose_reply_is_lost(world, provider, theirs):
    payment = world.hold(10_000, "tok_lost_reply")
    world.advance(minutes=1)
    payment = world.payment(payment)
    at_dashboard(world, "captures", payment, amount=theirs, final=False)
    world.on(payment, "captures", 3000)
    world.work()
    assert_all_is_followed(world)
    assert world.payment(payment).pick(*FIGURES) == ("authorized", 3000 + theirs, 7000 - theirs, 0)


@pytest.mark.parametrize("ours", ["captures", "cancel", "expiry"])
def test_the_reply_to_our_call_shows_a_capture_whose_webhooks_are_lost(world, intercepted, ours):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=6000)
    if ours != "expiry":
        world.on(payment, ours, 10_000 if ours == "captures" else None)
    world.advance(days=10)
    assert world.payment(payment).pick(*FIGURES) == ("captured", 6000, 0, 4000)
    assert world.funds() == (0, 0, 6000, 0)


def test_a_capture_that_is_heard_of_after_the_hold_expired(world, provider, intercepted):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=6000)
    ProviderPause.objects.create(provider=provider, reason="So that no reply tells of it")
    world.advance(days=8)
    assert world.payment(payment)["status"] == "expired"
    for deliver in intercepted:
        deliver()
    assert world.payment(payment).pick(*FIGURES) == ("captured", 6000, 0, 4000)


def test_a_cancel_releases_the_hold(world, provider):
    payment = world.hold(10_000)
    at_dashboard(world, "cancels", payment)
    assert_all_is_followed(world)
    assert (world.payment(payment).pick(*FIGURES), world.funds()) == (("cancelled", 0, 0, 10_000), (0, 0, 0, 0))


def test_a_raised_hold_can_be_captured_whole(world, provider):
    payment = world.hold(10_000)
    at_dashboard(world, "adjustments", payment, amount=12_000)
    world.advance()
    assert world.on(payment, "captures", 12_000).http == 201
    assert_all_is_followed(world)
    assert world.payment(payment).pick("authorized", "captured") == (12_000, 12_000)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_adyens_latest_adjustment_stands(world, intercepted, order):
    world.provider = "adyen"
    payment = world.hold(10_000)
    for total in (12_000, 7000):
        at_dashboard(world, "adjustments", payment, amount=total)
        world.advance(seconds=5)
    for index in order:
        intercepted[1 + index]()
    assert (world.payment(payment).pick("status", "remaining"), world.funds()) == (
        ("authorized", 7000),
        (7000, 0, 0, 0),
    )


def test_adyens_cancel_or_refund_does_either(world):
    world.provider = "adyen"
    held, paid = world.hold(3000), world.pay(5000)
    for payment in (held, paid):
        at_dashboard(world, "cancels", payment, or_refund=True)
    assert_all_is_followed(world)
    assert (world.payment(held)["status"], world.payment(paid)["refunded"]) == ("cancelled", 5000)
    assert world.funds() == (0, 0, 0, 0)


def test_adyen_cancels_a_charge_that_it_had_not_passed_on(world):
    world.provider, world.audit_at_end = "adyen", False
    world.buy(credits=1200)
    payment = world.payment(str(Operation.objects.get().payment_id))
    from_adyen(adyen_item("CANCELLATION", payment, payment["amount"]))
    assert (world.payment(payment)["captured"], world.wallet()["balance"], world.funds()) == (0, 0, (0, 0, 0, 0))
    assert judge.broken_invariants() == []


def test_adyens_refund_with_data_is_a_refund_and_can_be_voided(world):
    world.provider = "adyen"
    payment = world.pay(5000)
    from_adyen(adyen_item("REFUND_WITH_DATA", payment, 700))
    assert world.payment(payment)["refunded"] == 700
    from_adyen(adyen_item("VOID_PENDING_REFUND", payment, 700, "PSP2"))
    assert (world.payment(payment)["refunded"], world.funds()) == (0, (0, 5000, 0, 0))


def test_a_transfer_comes_back_in_parts(world):
    world.pay(5000)
    world.advance(days=3)
    payout = world.post("payouts", {"merchant": "shop", "amount": 3000, "currency": "EUR"})
    for part, status, available in [(500, "succeeded", 2500), (500, "succeeded", 3000), (2000, "failed", 5000)]:
        at_dashboard(world, "transfer-reversals", payout, amount=part)
        assert_all_is_followed(world)
        assert (world.get(f"payouts/{payout['id']}")["status"], world.funds()) == (status, (0, 0, available, 0))
        assert judge.broken_invariants() == []
    assert [event["data"]["returned"] for event in world.events("payout.partly_returned")] == [500, 1000]


def test_a_lapsed_hold_makes_no_debt(world, provider):
    payment = world.hold(10_000)
    world.set_clock(world.now + timedelta(days=8))
    world.sim("tick")
    assert world.payment(payment).pick("status", "refunded", "over_refunded") == ("expired", 0, 0)
    assert_all_is_followed(world)
    assert world.funds() == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("captured", "fields", "envelope", "refunded"),
    [
        (0, {"reason": "expired_uncaptured_charge"}, {}, 0),
        (0, {}, {}, 0),
        (0, {"reason": "requested_by_customer", "balance_transaction": None}, {}, 0),
        (6000, {"reason": "expired_uncaptured_charge"}, {}, 0),
        (6000, {"balance_transaction": None}, {}, 0),
        (6000, {"balance_transaction": "txn_1"}, {"api_version": "2024-06-20"}, 0),
        (6000, {"balance_transaction": "txn_1"}, {}, 4000),
        (6000, {"reason": "requested_by_customer"}, {"api_version": "2024-06-20"}, 4000),
    ],
)
def test_a_stripe_refund_of_the_uncaptured_rest_only_releases_it(world, captured, fields, envelope, refunded):
    world.audit_at_end = not refunded  # The simulator knows nothing of this refund.
    payment = world.hold(10_000)
    if captured:
        world.on(payment, "captures", captured, final=True)
        world.advance()
    refund = {"id": "re_1", "status": "succeeded", "amount": 10_000 - captured, "currency": "eur"}
    from_stripe("refund.created", refund | {"payment_intent": payment["provider_reference"]} | fields, **envelope)
    assert (world.funds(), alarms()) == ((0, captured - refunded, 0, 0), {})
