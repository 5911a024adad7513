"""How a total becomes charges, and what a cancellation costs."""

from datetime import datetime
from fractions import Fraction
from itertools import pairwise

from schedules.models import Charge, Plan


def share_out(total: int, charges: list[Charge], step: int) -> None:
    """By their percents. Earlier charges round down to the step, and the last takes the rest."""
    whole = sum(Fraction(charge.percent) for charge in charges) or 1
    for charge in charges[:-1]:
        charge.amount = total * Fraction(charge.percent) / whole // step * step
    charges[-1].amount = total - sum(charge.amount for charge in charges[:-1])


def join(giver: Charge, taker: Charge) -> None:
    taker.amount += giver.amount
    taker.percent += giver.percent


def join_small(charges: list[Charge], minimum: int) -> list[Charge]:
    """A charge that the provider would not take joins the next; the last joins the one before."""
    kept = []
    for charge, following in pairwise(charges):
        if charge.amount < minimum:
            join(charge, following)
        else:
            kept.append(charge)
    if kept and charges[-1].amount < minimum:
        join(charges[-1], kept[-1])
        return kept
    return [*kept, charges[-1]]


def kept_by_policy(plan: Plan, cancelled_at: datetime) -> int:
    """What the hotel may keep, before the cap of what was paid. Rounds down, in the guest's favour."""
    days_early = (plan.check_in - cancelled_at.astimezone(plan.zone).date()).days
    not_owed = max((Fraction(percent) for days, percent in plan.policy if days_early >= days), default=0)
    return plan.total * (100 - not_owed) // 100
