"""A dispute costs what the provider took, whatever its status says."""

import itertools
from datetime import timedelta

import pytest

from sandbox.trials import judge
from tests.console.test_operations import alarms
from tests.payments.signed import adyen_item, from_adyen, from_stripe


def standing(world, payment):
    payment = world.payment(payment)
    [dispute] = payment["disputes"]
    assert dispute["withdrawn"] == payment["disputed"]
    return dispute["status"], payment["disputed"]


@pytest.mark.parametrize("backwards", [False, True])
def test_a_partly_won_dispute_keeps_only_the_rest(world, provider, intercepted, backwards):
    payment = world.pay(10_000)
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=4000)
    world.sim(f"disputes/{world.dispute(payment, 10_000)}", result="lost", returned=4000)
    world.advance()
    for deliver in reversed(intercepted) if backwards else intercepted:
        deliver()
    world.advance(minutes=1)
    assert standing(world, payment) == ("lost", 6000)
    assert world.funds() == (0, 0, 0, {"stripe": 1500, "adyen": 0}[provider])
    assert (judge.reconciliation_breaks(), alarms()) == ([], {})


def test_a_plan_and_a_wallet_follow_a_partly_won_dispute(world):
    plan, purchase = world.book(), world.buy(credits=1000)
    world.advance()
    for payment in (world.plan()["charges"][0]["attempts"][0]["payment"], purchase["payment"]):
        amount = world.payment(payment)["amount"]
        world.sim(f"disputes/{world.dispute(payment, amount)}", result="lost", returned=amount // 2)
    world.advance()
    assert (world.plan()["disputed"], world.wallet()["balance"]) == (plan["total"] // 4, 500)


@pytest.mark.parametrize(
    ("status", "settled", "disputed"),
    [
        ("needs_response", [(-9375, 0.9375)], 10_000),
        ("lost", [(-9375, 0.9375), (3600, 0.9)], 6000),
        ("won", [(-9375, None), (9000, None)], 0),
    ],
)
def test_a_dispute_that_settled_in_another_currency_is_booked_in_its_own(world, status, settled, disputed):
    world.audit_at_end = False  # The simulator knows nothing of this dispute.
    payment = world.pay(10_000)
    transactions = [{"amount": amount, "exchange_rate": rate, "currency": "chf", "fee": 0} for amount, rate in settled]
    transactions[0]["fee"] = 2000
    dispute = {
        "id": "du_1",
        "status": status,
        "amount": 10_000,
        "currency": "eur",
        "balance_transactions": transactions,
    }
    from_stripe("charge.dispute.updated", dispute | {"payment_intent": payment["provider_reference"]})
    assert (world.funds(), world.funds(currency="CHF")) == ((0, 10_000 - disputed, 0, 0), (0, 0, 0, 2000))
    assert judge.broken_invariants() == []


def test_an_inquiry_that_expires_moves_nothing(world, provider):
    payment = world.pay(10_000)
    world.end_dispute(world.dispute(payment, 10_000, inquiry=True), "expired")
    assert (standing(world, payment), world.funds()) == (("won", 0), (0, 10_000, 0, 0))


def test_adyens_stages_are_followed_to_a_second_chargeback(world):
    world.provider = "adyen"
    payment = world.pay(10_000)
    dispute = world.dispute(payment, 10_000)
    for step, after in [
        ("NOTIFICATION_OF_CHARGEBACK", ("open", 10_000)),
        ("won", ("won", 0)),
        ("PREARBITRATION_OPEN", ("open", 0)),
        ("PREARBITRATION_LOST", ("lost", 10_000)),
        ("lost", ("lost", 10_000)),
    ]:
        if step.isupper():
            world.sim(f"disputes/{dispute}/stages", event=step)
        else:
            world.sim(f"disputes/{dispute}", result=step)
        world.advance(seconds=2)
        assert standing(world, payment) == after
    assert (judge.reconciliation_breaks(), alarms()) == ([], {})


@pytest.mark.parametrize(
    ("story", "ending"),
    [
        (["NOTIFICATION_OF_CHARGEBACK"], ("inquiry", 0)),
        (["REQUEST_FOR_INFORMATION", "DISPUTE_DEFENSE_PERIOD_ENDED"], ("lost", 0)),
        (["NOTIFICATION_OF_CHARGEBACK", "CHARGEBACK", "DISPUTE_DEFENSE_PERIOD_ENDED"], ("lost", 400)),
        (["CHARGEBACK", "CHARGEBACK_REVERSED", "PREARBITRATION_OPEN"], ("open", 0)),
        (["CHARGEBACK", "CHARGEBACK_REVERSED", "PREARBITRATION_LOST"], ("lost", 400)),
        (["CHARGEBACK", "CHARGEBACK_REVERSED", "SCHEME_ARBITRATION_WON"], ("won", 0)),
        (["CHARGEBACK", "CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"], ("lost", 400)),
    ],
)
def test_adyens_steps_end_the_same_in_every_order(world, story, ending):
    world.provider, world.audit_at_end = "adyen", False
    for number, order in enumerate(itertools.permutations(enumerate(story))):
        payment = world.pay(1000)
        for day, event in order:
            at = (world.now + timedelta(days=day)).isoformat()
            from_adyen(adyen_item(event, payment, 400, f"DISPUTE{number}", eventDate=at))
        assert standing(world, payment) == ending, order
    assert judge.broken_invariants() == []


def test_the_end_of_an_inquiry_never_undoes_a_chargeback(world):
    world.provider, world.audit_at_end = "adyen", False
    expired = ("REQUEST_FOR_INFORMATION", {"disputeStatus": "Expired"})
    story = [("REQUEST_FOR_INFORMATION", {}), ("CHARGEBACK", {}), expired]
    for number, order in enumerate(itertools.permutations(enumerate(story))):
        payment = world.pay(1000)
        for day, (event, details) in order:
            at = (world.now + timedelta(days=day)).isoformat()
            from_adyen(adyen_item(event, payment, 400, f"DISPUTE{number}", details, eventDate=at))
        assert standing(world, payment) == ("open", 400), order
    assert judge.broken_invariants() == []
