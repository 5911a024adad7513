"""Staff say what became of a call, and can be wrong."""

import pytest

from payments.models import Operation
from tests.console.staff import Staff


@pytest.fixture
def finance(world):
    return Staff("finance")


def unanswered(world, amount=1000, **more):
    """A payment that the provider has made, and its reference there, which has not reached us."""
    world.sim("faults", lost_reply_rate=1, webhook_drop_rate=1)
    payment = world.pay(amount, **more)
    world.sim("faults", webhook_drop_rate=1)
    return payment, world.movements()[-1]["payment_reference"]


def say(staff, payment, action="Resolve outcome", *, position=0, **finding):
    return staff.open(Operation, payment["operations"][position]["id"]).click(action).confirm(**finding)


def test_another_payments_reference_is_refused(world, provider, finance):
    other = world.pay(1000, "tok_ok-other")
    payment, _ = unanswered(world)
    for reference in (other["provider_reference"], other["provider_reference"].swapcase()):
        page = say(finance, payment, finding="succeeded", reference=reference)
        assert "Another payment, refund, payout or dispute has this reference" in page
    assert world.payment(payment)["status"] == "processing"


def test_stripe_is_asked_whether_a_finding_is_true(world, finance):
    payment, reference = unanswered(world)
    _, larger = unanswered(world, 2000)
    _, alike = unanswered(world)
    for wrong, objection in [(larger, "it is for 20.00 EUR"), (alike, "another call made it"), ("pi_0", "no such")]:
        assert objection in say(finance, payment, finding="succeeded", reference=wrong)
    assert "Stripe has it, and it has not failed" in say(finance, payment, finding="failed")
    assert world.payment(payment)["status"] == "processing"

    say(finance, payment, finding="succeeded", reference=reference)
    assert world.payment(payment).pick("status", "provider_reference") == ("captured", reference)


def test_a_capture_that_stripe_never_got_cannot_have_succeeded(world, finance):
    hold = world.hold()
    world.sim("faults", lost_request_rate=1)
    world.on(hold, "captures", 1000)
    world.work()
    world.sim("faults")
    page = say(finance, world.payment(hold), position=1, finding="succeeded", reference=hold["provider_reference"])
    assert "Stripe says that it has not succeeded" in page


def test_a_wrong_reference_is_corrected(world, finance):
    world.provider = "adyen"
    payment, reference = unanswered(world)
    say(finance, payment, finding="succeeded", reference="MISTYPED00000001")
    say(finance, payment, "Correct outcome", finding="succeeded", reference=reference)
    world.sim("faults")
    world.on(payment, "refunds", 400)
    world.advance(minutes=10)

    assert world.moved() == [("capture", 1000), ("refund", 400)]
    assert not finance.open(Operation, payment["operations"][0]["id"]).href("Correct outcome")


def test_a_wrong_outcome_is_corrected(world, finance):
    world.provider = "adyen"
    payment = world.pay(1000, "tok_lost_request")
    say(finance, payment, finding="succeeded", reference="MISTYPED00000001")
    assert world.funds() == (0, 1000, 0, 0)
    say(finance, payment, "Correct outcome", finding="failed")
    assert (world.payment(payment)["status"], world.funds()) == ("failed", (0, 0, 0, 0))


def test_a_wallets_refund_that_is_resolved_as_failed_is_not_called_owed(world, provider, finance):
    purchase = world.buy()
    world.sim("faults", lost_request_rate=1)
    refund = world.post(f"wallets/p1/purchases/{purchase['id']}/refund", {"reason": "Regret"})["refunds"][0]
    world.sim("faults")
    page = finance.open(Operation, refund["id"]).click("Resolve outcome").confirm(finding="failed")
    assert ("the player has the credits back" in page, "still owed" in page) == (True, False)
    assert world.wallet()["balance"] == 1000
