"""The books' days and months, which begin at midnight in `BOOKS_TIME_ZONE`."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings

from core import clock


def zone() -> ZoneInfo:
    return ZoneInfo(settings.BOOKS_TIME_ZONE)


def day_of(moment: datetime) -> date:
    return moment.astimezone(zone()).date()


def today() -> date:
    return day_of(clock.now())


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), zone())


def end_of(day: date) -> datetime:
    return start_of(day + timedelta(days=1))


def last_month() -> date:
    return (today().replace(day=1) - timedelta(days=1)).replace(day=1)


def month_after(month: date) -> date:
    return (month.replace(day=1) + timedelta(days=31)).replace(day=1)


def last_day(month: date) -> date:
    return month_after(month) - timedelta(days=1)
