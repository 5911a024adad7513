"""When things happen to a plan, by the hotel's clock."""

from datetime import UTC, date, datetime, time, timedelta

from core import clock
from core.ids import digest
from schedules.models import Charge, Plan

REMINDER_LEAD = timedelta(days=3)
FIRST_RETRY = timedelta(hours=1)
MAX_RETRIES = 5  # They end within two days.
LEAST_TIME_FOR_A_CARD = timedelta(hours=1)


def _instant(plan: Plan, day: date, local_time: time) -> datetime:
    return datetime.combine(day, local_time, plan.zone).astimezone(UTC)


def today(plan: Plan) -> date:
    return clock.now().astimezone(plan.zone).date()


def stay_begins_at(plan: Plan) -> datetime:
    return _instant(plan, plan.check_in, time())


def due_at(plan: Plan, days_before_check_in: int | None, now: datetime) -> datetime:
    """A hash of the booking picks its second in the window, so the load is even and a preview is exact."""
    if days_before_check_in is None:
        return now
    day = plan.check_in - timedelta(days=days_before_check_in)
    start = _instant(plan, day, plan.charge_window_start)
    window = _instant(plan, day, plan.charge_window_end) - start
    offset = digest(plan.booking) % max(int(window.total_seconds()), 1)
    return max(start + timedelta(seconds=offset), now)


def retry_at(plan: Plan, charge: Charge, not_before: datetime) -> datetime | None:
    """Doubling gaps, a fifth either way. None once the retries are used up, or would leave no time for a new card."""
    if charge.declines > MAX_RETRIES:
        return None
    jitter = 0.8 + digest(charge.id, charge.attempts) % 400 / 1000
    moment = max(clock.now() + FIRST_RETRY * 2 ** (charge.declines - 1) * jitter, not_before)
    return moment if moment + LEAST_TIME_FOR_A_CARD < latest_deadline(plan) else None


def latest_deadline(plan: Plan) -> datetime:
    """The start of the check-in day. A charge that fails later than that gets the rest of it, or else a day."""
    now = clock.now()
    for day in (plan.check_in, plan.check_in + timedelta(days=1)):
        if (midnight := _instant(plan, day, time())) > now + LEAST_TIME_FOR_A_CARD:
            return midnight
    return now + timedelta(days=1)


def deadline(plan: Plan) -> datetime:
    return min(clock.now() + timedelta(hours=plan.card_update_hours), latest_deadline(plan))
