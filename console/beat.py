from typing import Any

from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

SET_BY_STAFF = "The schedule was set in the console."


class Scheduler(DatabaseScheduler):
    """Beat writes the code's schedules to the database as it starts. This keeps it off those that staff have set."""

    def update_from_dict(self, mapping: dict[str, Any]) -> None:
        kept = set(PeriodicTask.objects.filter(description=SET_BY_STAFF).values_list("name", flat=True))
        super().update_from_dict({name: entry for name, entry in mapping.items() if name not in kept})
