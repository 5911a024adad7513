"""The hotel refunds at the provider's dashboard what the plan is refunding too."""

import pytest

from payments.models import ProviderPause
from tests.console.test_operations import alarms
from tests.payments.signed import adyen_item, from_adyen
from tests.schedules.helpers import attempts, change, dashboard_refund, figures, pay_in_full


def assert_refunded_once(world, waived=0):
    world.advance(hours=1)
    assert (figures(world.plan()), world.plan()["refund_owed"]) == (("paid", 40_000, 30_000, 0, waived), 0)
    assert (world.funds()[3], alarms()) == (0, {})


@pytest.mark.parametrize("obstacle", ["paused", "outage"])
def test_the_guest_is_not_charged_for_a_refund_that_overtakes_ours(world, provider, obstacle):
    plan = pay_in_full(world)
    if obstacle == "paused":
        ProviderPause.objects.create(provider=provider, reason="Their outage")
    world.sim("faults", outage=True)
    change(world, total=10_000)
    world.work()
    dashboard_refund(world, attempts(plan)[0], 30_000)
    world.sim("faults")
    ProviderPause.objects.all().delete()
    assert_refunded_once(world)
    assert world.moved() == [("capture", 40_000), ("refund", 30_000)]


def test_a_second_refund_is_heard_of_before_the_failure_of_the_first(world):
    world.provider, world.audit_at_end = "adyen", False  # The simulator knows nothing of these refunds.
    [payment] = attempts(pay_in_full(world))
    for event, reference in [("REFUND", "FIRST"), ("REFUND", "SECOND"), ("REFUND_FAILED", "FIRST")]:
        from_adyen(adyen_item(event, payment, 30_000, reference))
        world.advance(minutes=1)
    assert_refunded_once(world, waived=30_000)
