from console.models import StaffAction
from payments.models import Operation
from schedules.models import Plan


def past_due(world, booking="b1", **more):
    plan = world.book(token=f"tok_ok_once-{booking}", booking=booking, **more)
    world.advance(plan["charges"][1]["due_at"], minutes=2)


def test_a_booking_tells_what_is_next_in_hotel_time_and_who_changed_it(world, support):
    world.book()
    world.post("plans/b1/changes", {"total": 45_000})
    page = support.find("b1")
    assert "Part 2, 250.00 EUR, will be charged on 1 Feb 2027" in page
    assert "CET, hotel time" in page
    assert "Total 450.00 EUR Paid 200.00 EUR Refunded 0.00 EUR Still due 250.00 EUR" in page
    assert f"Changed by {world.client.name} Total from 400.00 EUR to 450.00 EUR" in page


def test_an_agent_rescues_a_booking_before_its_deadline(world, support):
    past_due(world)
    page = support.open(Plan).click("Bookings past due").click("b1")
    assert "was declined: card expired. The booking cancels on 3 Feb 2027, 00:00 CET, hotel time, unless" in page

    page = page.click("Extend deadline").confirm()
    assert "until 5 Feb 2027, 00:00 CET, hotel time. The stay has begun by then" in page
    assert "The booking stands, and 200.00 EUR stays owed" in page
    page.click("Retry now").confirm()
    assert len(world.plan()["charges"][1]["attempts"]) == 2


def test_there_is_no_retry_while_an_outcome_is_unknown(world, support):
    past_due(world)
    world.sim("faults", outage=True)
    retry = support.find("b1").href("Retry now")
    page = support.open(retry).confirm()
    assert ("waiting for the provider's answer" in page, page.href("Retry now")) == (True, None)
    assert "This cannot be done" in support.open(retry).confirm()
    assert len(world.plan()["charges"][1]["attempts"]) == 2


def test_a_stolen_card_is_not_retried_and_the_guest_hears_neutral_words(world, support):
    plan = world.book()
    world.post("plans/b1/changes", {"card": world.card("tok_stolen")})
    world.advance(plan["charges"][1]["due_at"], minutes=2)
    page = support.find("b1")
    assert "Tell the customer only: “Your bank declined this payment." in page
    assert page.href("Retry now") is None
    assert "forbid another try" in support.open(page.url.replace("change/", "do/retry-now/")).confirm()


def test_a_charge_is_moved_by_the_hotels_clock(world, support):
    world.book(time_zone="Asia/Tokyo")
    form = support.find("b1").click("Move next charge")
    assert "after check-in" in form.confirm(due_at="2027-03-01T10:00")
    assert "will be charged on 20 Jan 2027, 10:00 JST" in form.confirm(due_at="2027-01-20T10:00")
    assert world.plan()["charges"][1]["due_at"] == "2027-01-20T01:00:00Z"


def test_a_cancellation_shows_its_refund_first(world, support):
    world.book(cancellation_policy=[{"days_before_check_in": 7, "refund_percent": "80"}])
    form = support.find("b1").click("Cancel booking")
    assert "refunds 120.00 EUR. The hotel keeps 80.00 EUR" in form
    review = form.submit(keep="0")
    assert "refunds 200.00 EUR. The hotel keeps 0.00 EUR" in review
    assert world.plan()["status"] == "active"

    assert "Cancelled. 200.00 EUR goes back to the guest" in review.submit()
    assert world.moved() == [("capture", 20_000), ("refund", 20_000)]


def test_a_cancellation_beside_a_running_charge_counts_all_that_could_go_back(world, support, finance):
    plan = world.book(total=60_000)
    world.sim("faults", outage=True)
    world.advance(plan["charges"][1]["due_at"], minutes=2)
    assert "Waiting for approval" in support.find("b1").click("Cancel booking").confirm(keep="0")
    finance.open(StaffAction).click("Cancel booking").click("Approve").confirm()
    assert world.plan()["status"] == "cancelled"


def test_waiving_more_than_is_open_refunds_the_rest(world, support):
    world.book()
    page = support.find("b1").click("Waive").confirm(amount="250")
    assert "Waives 250.00 EUR, and refunds 50.00 EUR. 0.00 EUR is then still due." in page
    assert world.plan().pick("waived", "refunded", "open") == (25_000, 5000, 0)


def test_a_refund_that_fails_days_later_comes_back_to_a_work_list(world, support):
    plan = world.book(token="tok_refund_fails")
    world.post("plans/b1/cancel", {"keep": 0})
    world.advance(days=2)
    assert "200.00 EUR Refund Failed" in support.open(Operation).click("Calls that need a person")
    assert support.open(Operation, Operation.objects.get(kind="refund").pk).href("Mark as handled") is None
    page = support.open(Plan, plan["id"])
    assert "200.00 EUR is still owed to the guest" in page

    page.click("Send refund again").confirm()
    assert [kind for kind, _ in world.moved()] == ["capture", "refund", "refund_failed", "refund"]
    assert "Nothing here" in support.open(Operation).click("Calls that need a person")


def test_two_lines_on_a_statement_are_told_apart(world, support):
    plan = world.book(token="tok_ok-guest")
    world.advance(plan["charges"][1]["due_at"], minutes=2)
    page = support.find("b1")
    assert all(f"Part {part} 200.00 EUR Captured A charge pi_" in page for part in (1, 2))
    assert "duplicate" not in page.click("Part 2")

    world.on(world.hold(20_000, reference="a"), "cancel")
    page = support.find(world.pay(20_000, reference="a")["id"])
    assert ("A released hold, not a charge" in page, "duplicate" in page) == (True, False)
    assert "likely a duplicate" in support.find(world.pay(20_000, reference="a")["id"])


def test_a_cancelled_booking_gets_a_further_refund(world, support):
    world.book()
    world.post("plans/b1/cancel", {"keep": 8000})
    form = support.find("b1").click("Refund guest")
    assert "80.00 EUR can be refunded" in form.confirm(amount="81")
    page = form.confirm(amount="80")
    assert ("80.00 EUR refunded" in page, page.href("Refund guest")) == (True, None)
    assert world.moved() == [("capture", 20_000), ("refund", 12_000), ("refund", 8000)]


def test_a_failed_extra_is_listed_until_another_card_pays_it(world, support):
    world.book(token="tok_ok_once", check_in="2027-01-05")
    world.post("plans/b1/changes", {"total": 41_500})
    world.advance(days=10)
    page = support.open(Plan).click("Bookings left owing").click("b1")
    assert "The booking stands, and 15.00 EUR stays owed" in page
    assert all(page.href(action) for action in ("Retry now", "Waive"))
    assert "Stripe has no such payment method" in page.click("Use another card").confirm(provider="stripe", token="x")
    page.click("Use another card").confirm(provider="stripe", token="tok_ok")
    assert world.plan()["status"] == "paid"
    assert "Nothing here" in support.open(Plan).click("Bookings left owing")


def test_a_refund_that_the_hotel_paid_itself_leaves_the_work_list(world, finance):
    world.book(token="tok_refund_fails")
    world.post("plans/b1/cancel", {"keep": 15_000})
    world.advance(days=2)
    assert "still owed" not in finance.find("b1").click("Refunded another way").confirm()
    assert "Nothing here" in finance.open(Operation).click("Calls that need a person")
