from payments.models import Operation, Payment
from tests.console.staff import Staff


def test_the_rest_of_a_hold_is_released(world, support):
    payment = world.hold(10_000)
    world.on(payment, "captures", 6000)
    page = support.find(payment["id"])
    assert "60.00 EUR is charged. 40.00 EUR is held on the card until" in page
    assert "Releases 40.00 EUR" in page.click("Release hold").confirm()
    assert world.payment(payment).pick("captured", "remaining") == (6000, 0)


def test_a_plans_payment_is_refunded_only_through_its_booking(world, support):
    world.book()
    page = support.open(Payment, Payment.objects.get().pk)
    assert page.href("Refund") is None
    assert "belongs to a plan" in support.open(page.url.replace("change/", "do/refund/")).confirm(amount="1")


def test_a_failed_refund_stays_on_the_work_list_until_someone_handles_it(world, support):
    payment = world.pay(token="tok_refund_fails")
    world.on(payment, "refunds", 400)
    world.advance(days=2)
    assert "Needs a person" in support.find(payment["id"])
    assert "the customer is still owed" in support.find(payment["id"])
    support.open(Operation, Operation.objects.get(kind="refund").pk).click("Mark as handled").confirm()
    assert "Nothing here" in support.open(Operation).click("Calls that need a person")


def test_two_payments_with_no_reference_are_not_called_duplicates(world, support):
    world.pay()
    page = support.find(world.pay()["id"])
    assert ("Other payments on this card" in page, "duplicate" in page) == (True, False)


def test_an_auditor_goes_from_a_payment_to_its_request_entries_and_payout(world):
    payment = world.pay(5000, key="the-key")
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 4321, "currency": "EUR"})
    world.advance()
    page = Staff("auditor").find(payment["id"])
    assert world.client.name in page.click("the-key")
    assert "Capture Clearing stripe 50.00 EUR" in page.click("In the ledger").text.replace(" —", "")
    assert "First payout after settlement 43.21 EUR" in page
