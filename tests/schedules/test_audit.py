import pytest

from core.invariants import run_checks
from schedules.models import Charge, Plan


@pytest.mark.parametrize(
    "tamper",
    [
        lambda: Plan.objects.update(paid=20_001, open=19_999),
        lambda: Plan.objects.update(refunded=1, waived=1),
        lambda: Charge.objects.filter(status="scheduled").update(amount=20_001),
        lambda: Charge.objects.update(run_at=None),
        lambda: Charge.objects.filter(status="scheduled").update(status="in_progress"),
    ],
    ids=["paid", "refunded", "a charge's amount", "never due", "in progress with no attempt"],
)
def test_the_audit_names_a_plan_that_is_wrong(quiet_world, tamper):
    quiet_world.book(booking="altered")
    tamper()
    assert "altered" in str(run_checks())
