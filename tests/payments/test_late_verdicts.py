"""The provider's word comes after a person's, or after a call of ours that it concerns."""

import pytest

from payments.models import Operation, ProviderPause
from sandbox.trials import judge
from tests.console.staff import Staff
from tests.console.test_findings import say, unanswered
from tests.console.test_operations import alarms
from tests.payments.signed import adyen_item, from_adyen
from tests.payments.test_dashboards import at_dashboard


def found_to_have_succeeded(world, action, reference):
    """A call of 400 that never reached Adyen's simulator, so the test gives the verdict itself."""
    world.provider, world.audit_at_end = "adyen", False
    payment = world.hold(1000) if action == "captures" else world.pay(1000)
    world.advance()
    world.sim("faults", outage=True)
    call = world.on(payment, action, 400)
    world.work()
    say(Staff("finance"), world.payment(payment), position=1, finding="succeeded", reference=reference)
    return payment, call


@pytest.mark.parametrize(
    ("action", "event", "reference", "captured"),
    [("captures", "CAPTURE", "", 0), ("captures", "CAPTURE", "MISTYPED", 0), ("refunds", "REFUND", "MISTYPED", 1000)],
)
def test_a_refusal_overrules_a_person_who_gave_another_reference_or_none(world, action, event, reference, captured):
    payment, call = found_to_have_succeeded(world, action, reference)
    from_adyen(adyen_item(event, payment, 400, merchantReference=call["id"], success="false"))
    assert world.payment(payment).pick("captured", "refunded") == (captured, 0)
    world.assert_sound()


def test_a_success_under_another_reference_goes_to_a_person_who_can_correct_it(world):
    payment, refund = found_to_have_succeeded(world, "refunds", "MISTYPED")
    from_adyen(adyen_item("REFUND", payment, 400, "PSP1", merchantReference=refund["id"]))
    assert alarms() == {"unapplied_webhooks": 1}

    staff = Staff("finance", name="other")
    say(staff, world.payment(payment), "Correct outcome", position=1, finding="succeeded", reference="PSP1")
    world.advance(minutes=1)
    assert (world.payment(payment)["refunded"], alarms(), judge.broken_invariants()) == (400, {}, [])


def test_a_capture_that_a_person_gave_no_reference_learns_it(world):
    payment, capture = found_to_have_succeeded(world, "captures", "")
    from_adyen(adyen_item("CAPTURE", payment, 400, "PSP1", merchantReference=capture["id"]))
    from_adyen(adyen_item("CAPTURE_FAILED", payment, 400, "PSP1"))
    assert (world.payment(payment)["captured"], judge.broken_invariants()) == (0, [])


def test_another_applications_reference_is_refused(world):
    world.provider, world.audit_at_end = "adyen", False
    theirs = world.sim("payments", provider="adyen", amount=1000)["provider_reference"]
    world.advance()
    payment, _ = unanswered(world)
    assert "has this reference" in say(Staff("finance"), payment, finding="succeeded", reference=theirs)
    assert world.payment(payment)["status"] == "processing"


def test_a_refund_is_sent_if_an_earlier_capture_covers_it_though_a_later_one_fails(world, provider):
    hold = world.hold(1000)
    world.on(hold, "captures", 400)
    world.advance(minutes=1)
    world.sim("faults", outage=True)
    world.on(hold, "captures", 300), world.on(hold, "refunds", 250), world.on(hold, "refunds", 250)
    world.work()
    say(Staff("finance"), world.payment(hold), position=2, finding="failed")
    world.sim("faults")
    world.advance(minutes=10)
    assert (world.moved(), world.funds()) == ([("capture", 400), ("refund", 250)], (600, 150, 0, 0))


def test_a_refund_behind_a_capture_that_the_dashboard_made_first_is_not_forgotten(world, provider):
    hold = world.hold(1000)
    ProviderPause.objects.create(provider=provider, reason="Their outage")
    world.on(hold, "captures", 1000)
    refund = world.on(hold, "refunds", 300)
    at_dashboard(world, "captures", hold, amount=1000)
    world.advance(minutes=1)
    assert Operation.with_id(refund["id"]).get().attention == "refund_owed"


def test_a_wallets_refund_at_the_dashboard_that_fails_is_not_called_owed(world, provider):
    purchase = world.buy("tok_refund_fails")
    at_dashboard(world, "refunds", world.payment(purchase["payment"]), amount=purchase["amount"])
    world.advance(days=2)
    assert (world.wallet()["balance"], Operation.objects.get(kind="refund").attention) == (1000, "credits_returned")


def test_a_refund_that_is_booked_before_its_capture_still_returns_its_fee(world, provider, intercepted):
    world.post("merchants/shop/settings", {"fee_bps": 1000})
    hold = world.hold(10_000)
    world.advance()
    intercepted.clear()
    at_dashboard(world, "captures", hold, amount=2000)
    at_dashboard(world, "refunds", hold, amount=1000)
    world.sim("tick")
    ProviderPause.objects.create(provider=provider, reason="Their outage")
    world.on(hold, "captures", 10_000)
    for deliver in reversed(intercepted):
        deliver()
    world.advance(days=3)
    assert (world.payment(hold).pick("captured", "refunded", "fee"), world.funds()) == (
        (2000, 1000, 100),
        (0, 0, 900, 0),
    )
