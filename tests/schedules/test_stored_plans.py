"""Plans in the states that the rules of 0.1.0 left them in, through the migration's own SQL."""

from datetime import timedelta
from importlib import import_module
from unittest.mock import patch

from django.db import connection

from payments.models import Merchant
from schedules.models import Charge, Plan
from tests.schedules.helpers import change, charges, figures, parts, pay_in_full, told


def migrate():
    [sql] = import_module("schedules.migrations.0002_terms_and_refunds").Migration.operations[-1].sql
    with connection.cursor() as cursor:
        cursor.execute(sql)


def test_a_stored_plan_takes_its_merchants_present_terms(world):
    world.book()
    Merchant.objects.update(fee_bps=150, fixed_fees={"EUR": 25}, keep_fee_on_refund=True, card_update_hours=5)
    migrate()
    plan = Plan.objects.get()
    assert (plan.terms(), plan.card_update_hours) == (Merchant.objects.get().terms("EUR"), 5)


def test_a_duplicate_that_was_counted_as_an_early_payment_is_neither_returned_nor_charged_again(world):
    world.provider = "adyen"
    with patch("schedules.refunds.promise_duplicates"):  # That release had no such step.
        world.book(token="tok_recaptured", parts=parts((25, None), (75, 2)))
        world.advance(hours=25)
        change(world, token="tok_ok")
        world.advance(days=2)
    assert charges(world.plan()) == [("succeeded", 10_000), ("scheduled", 20_000)]
    migrate()
    world.advance(days=30)
    assert figures(world.plan()) == ("paid", 40_000, 0, 0, 0)
    assert world.moved("tok_ok") == [("capture", 10_000), ("capture", 20_000)]


def test_a_stored_deadline_for_an_extra_is_lifted_and_one_for_a_part_stands(world):
    pay_in_full(world, "tok_ok_once")
    change(world, total=41_500)
    world.book(token="tok_declined", booking="b2", parts=parts((100, 29)))
    change(world, "b2", total=41_500)
    world.advance(days=2)
    ends_at = world.now + timedelta(days=5)
    Plan.objects.update(deadline_at=ends_at, review_at=ends_at)
    Charge.objects.update(extra=False)
    migrate()
    world.advance(minutes=1)
    assert (world.plan()["deadline_at"], len(told(world, "left_owing"))) == (None, 2)  # Once before the migration.
    world.advance(days=10)
    assert (figures(world.plan()), world.plan("b2")["status"]) == (("past_due", 40_000, 0, 1500, 0), "cancelled")
