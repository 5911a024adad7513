from dataclasses import dataclass
from datetime import timedelta

from django_celery_beat.models import PeriodicTask

from core import clock
from core.jobs import JOBS
from core.models import JobRun

LEAST_GRACE = timedelta(seconds=90)


@dataclass(frozen=True)
class JobHealth:
    name: str
    every: timedelta
    run: JobRun | None
    is_paused: bool

    @property
    def is_late(self) -> bool:
        if self.is_paused:
            return False
        grace = max(self.every / 4, LEAST_GRACE)
        if self.run and self.run.succeeded_at:
            return clock.now() - self.run.succeeded_at > self.every + grace
        # Beat first runs a job one interval after it starts, which is a day for some.
        first_run_failed = self.run and (self.run.error or clock.now() - self.run.started_at > grace)
        return self.every < LEAST_GRACE or bool(first_run_failed)

    @property
    def is_failing(self) -> bool:
        """It starts, and then raises, hangs or dies."""
        if self.is_paused or not self.run:
            return False
        is_unfinished = not self.run.succeeded_at or self.run.succeeded_at < self.run.started_at
        return bool(self.run.error) or (is_unfinished and self.is_late)


def job_health() -> list[JobHealth]:
    """Staff can pause a job or change its interval, and beat's own table holds both."""
    runs, tasks = JobRun.objects.in_bulk(), PeriodicTask.objects.exclude(interval=None).select_related("interval")
    every = {name: job.every for name, job in JOBS.items()} | {task.name: task.schedule.run_every for task in tasks}
    paused = {task.name for task in tasks if not task.enabled}
    return [JobHealth(name, every[name], runs.get(name), name in paused) for name in sorted(JOBS)]
