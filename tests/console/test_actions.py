"""What holds for every action, shown on a refund and a grant."""

import pytest
from django.db import DatabaseError, transaction

from console.models import StaffAction
from payments.models import Payment
from tests.console.staff import Staff
from tests.world import at_once


def refund_form(staff, payment):
    return staff.open(Payment, payment["id"]).click("Refund")


def latest_request():
    return StaffAction.objects.filter(status="requested").latest("created_at").pk


def test_a_preview_moves_nothing_and_a_confirmation_is_logged_with_its_reason(world, support):
    payment = world.pay(6400)
    review = refund_form(support, payment).submit(amount="10.50")
    assert "Refunds 10.50 EUR to the card, and leaves 53.50 EUR paid." in review
    assert "This field is required" in review.submit(reason="")
    world.advance()
    assert (world.moved(), StaffAction.objects.count()) == ([("capture", 6400)], 0)

    assert "Refund, by support" in review.submit(reason="Arrived late")
    assert world.moved() == [("capture", 6400), ("refund", 1050)]
    assert list(StaffAction.objects.values_list("user__username", "amount", "reason")) == [
        ("support", 1050, "Arrived late")
    ]


def test_a_double_click_acts_once(world, support):
    review = refund_form(support, world.pay(6400)).submit(amount="10")
    pages = at_once(review.submit, review.submit, review.submit)
    assert all("Done." in page for page in pages)
    assert (world.moved()[1:], StaffAction.objects.count()) == ([("refund", 1000)], 1)


def test_two_agents_who_confirm_the_same_refund_at_once_make_one(world, support, finance):
    payment = world.pay(6400)
    reviews = [refund_form(staff, payment).submit(amount="10") for staff in (support, finance)]
    pages = at_once(*(review.submit for review in reviews))
    assert sorted("This changed while the page was open" in page for page in pages) == [False, True]
    assert world.moved()[1:] == [("refund", 1000)]


def test_a_change_through_the_api_makes_an_open_form_stale(world, support):
    payment = world.pay(6400)
    review = refund_form(support, payment).submit(amount="10")
    world.on(payment, "refunds", 1000)
    stale = review.submit()
    assert "This changed while the page was open" in stale
    assert "leaves 44.00 EUR paid" in stale
    assert world.payment(payment)["refunded"] == 1000


@pytest.mark.parametrize(
    ("currency", "amount", "problem"),
    [
        ("EUR", "10.005", "Expected a multiple of 0.01 EUR"),
        ("JPY", "0.5", "Expected a multiple of 1 JPY"),
        ("EUR", "0", "above zero"),
        ("EUR", "-1", "greater than or equal to 0"),
        ("EUR", "1e999", "no more than 20 digits"),
        ("EUR", "NaN", "Enter a number"),
        ("EUR", "64.01", "64.00 EUR can be refunded"),
    ],
)
def test_a_bad_amount_is_refused_by_name(world, support, currency, amount, problem):
    assert problem in refund_form(support, world.pay(6400, currency=currency)).confirm(amount=amount)
    assert not StaffAction.objects.exists()


def test_a_refund_on_an_open_dispute_is_refused_naming_the_dispute(world, support):
    payment = world.pay(6400)
    dispute = world.dispute(payment, 6400)
    assert f"The dispute {dispute} is open." in refund_form(support, payment).confirm()
    assert world.moved() == [("capture", 6400), ("chargeback", 6400)]


def test_a_large_refund_waits_for_another_person_even_if_a_superuser_asks(world, support, finance):
    payment, superuser = world.pay(50_001), Staff("superuser")
    assert "Waiting for approval" in refund_form(superuser, payment).confirm()
    approval = f"/admin/console/staffaction/{latest_request()}/do/approve/"
    assert "Nobody approves their own request" in superuser.open(approval).confirm()
    assert support.open(approval).http == 403
    world.advance(days=3)  # The payment settles meanwhile.
    assert world.moved() == [("capture", 50_001)]

    forms = [staff.open(approval) for staff in (Staff("finance", name="first"), Staff("finance", name="second"))]
    at_once(*(form.submit for form in forms * 2))
    assert world.moved()[1:] == [("refund", 50_001)]
    assert "Approves the request of superuser" in Staff("auditor").open(Payment, payment["id"])


@pytest.mark.parametrize("meanwhile", ["refunded", "role lost", "rejected"])
def test_a_request_cannot_be_approved_once_things_have_changed(world, support, finance, meanwhile):
    payment = world.pay(90_000)
    refund_form(support, payment).confirm(amount="600")
    form = finance.open(StaffAction, latest_request()).click("Approve")
    if meanwhile == "refunded":
        world.on(payment, "refunds", 100)
    elif meanwhile == "role lost":
        support.user.groups.clear()
    else:
        support.open(StaffAction, latest_request()).click("Reject").confirm()

    assert "This cannot be done" in form.submit()
    assert world.payment(payment)["refunded"] == (100 if meanwhile == "refunded" else 0)


def test_the_limit_counts_an_agents_whole_day(world, support):
    world.grant(1)

    def grant():
        return support.find("p1").click("Grant credits").confirm(credits=400, ticket="T-1")

    assert ["Waiting for approval" in grant() for _ in range(3)] == [False, False, True]
    assert world.wallet().pick("free", "paid") == (801, 0)
    world.advance(hours=25)
    assert "Done." in grant()


def test_two_forms_sent_at_once_cannot_both_fit_under_the_limit(world, support):
    reviews = [refund_form(support, world.pay(30_000)) for _ in range(2)]
    at_once(*(review.submit for review in reviews))
    assert sorted(StaffAction.objects.values_list("status", flat=True)) == ["done", "requested"]


def test_a_note_keeps_its_text_as_text_and_refuses_a_card_number(world, support):
    payment = world.pay()
    form = support.open(Payment, payment["id"]).click("Add note")
    for text in ("4242424242424242", "card 4242 4242 4242 4242 12 30", "amex 3782-822463-10005."):
        assert "looks like a card number" in form.submit(reason=text)

    note = f"<script>alert(1)</script> about {payment['id']}, call +49 30 1234567"
    page = form.submit(reason=note)
    assert note in page
    assert "<script>alert" not in page.html


def test_the_database_refuses_to_change_the_audit_log(world, support):
    support.open(Payment, world.pay()["id"]).click("Add note").confirm()
    for change in (lambda log: log.update(reason="other"), lambda log: log.delete()):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            change(StaffAction.objects.all())
