import logging
from datetime import datetime
from typing import Any

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

logger = logging.getLogger(__name__)

SET_BY_STAFF = "The schedule was set in the console."  # Any description keeps the stored schedule.
RETRY_SECONDS = 1


class Scheduler(DatabaseScheduler):
    """Beat writes the code's schedules to the database as it starts. This keeps it off those that staff have set."""

    def tick(self, *arguments: Any, **options: Any) -> float:
        """Beat would otherwise exit if the database went down while it was reading the schedules."""
        try:
            return super().tick(*arguments, **options)
        except (InterfaceError, OperationalError):
            logger.warning("PostgreSQL is out of reach, so beat waits")
            connection.close()
            # Makes the next tick read the schedules again. The library keeps this time naive.
            self._last_full_sync = datetime.min  # noqa: DTZ901
            return RETRY_SECONDS

    def update_from_dict(self, mapping: dict[str, Any]) -> None:
        kept = set(PeriodicTask.objects.exclude(description="").values_list("name", flat=True))
        super().update_from_dict({name: entry for name, entry in mapping.items() if name not in kept})
        # Until its first run, a job's interval counts from beat's latest start. So with a deploy each day, a daily
        # job would never run.
        PeriodicTask.objects.filter(last_run_at=None).update(last_run_at=timezone.now())
