"""A plan keeps the terms of its booking, whatever the merchant's settings become."""

from datetime import time, timedelta

import pytest

from payments.models import Merchant
from tests.schedules.helpers import LATER, change, deadline, due, parts, refund


def test_later_parts_and_extras_pay_the_fee_of_the_booking_after_its_delay(world, provider):
    Merchant.objects.update(fee_bps=1000, fixed_fees={"EUR": 25}, settlement_days=1)
    plan = world.book(parts=parts((50, None), (50, 20)))
    Merchant.objects.update(fee_bps=2000, fixed_fees={"EUR": 500}, settlement_days=30)
    world.advance(due(plan))
    change(world, total=41_000)
    world.advance(hours=25)
    assert world.funds() == (0, 0, 41_000 - 4100 - 3 * 25, 0)


@pytest.mark.parametrize(("is_kept", "debt"), [(True, 4000), (False, 0)])
def test_a_refund_keeps_or_returns_the_fee_as_agreed_at_booking(world, is_kept, debt):
    Merchant.objects.update(fee_bps=1000, keep_fee_on_refund=is_kept)
    plan = world.book(parts=LATER)
    Merchant.objects.update(keep_fee_on_refund=not is_kept)
    world.advance(due(plan), days=3)
    refund(world, 40_000)
    assert world.funds() == (0, 0, 0, debt)


def test_the_charge_window_and_the_time_for_a_new_card_are_those_of_the_booking(world):
    plan = world.book(token="tok_declined", parts=LATER)
    Merchant.objects.update(charge_window_start=time(1), charge_window_end=time(2), card_update_hours=1)
    moved = change(world, check_in="2027-02-04")
    assert due(moved) == due(plan) + timedelta(days=1)
    world.advance(due(moved))
    assert abs(deadline(world.plan()) - due(moved) - timedelta(days=7)) < timedelta(minutes=2)
