"""Health checks. The web process answers them from the database, so that no alarm depends on what it watches."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django_celery_beat.models import PeriodicTask

from core import clock
from core.jobs import JOBS, Job
from core.models import JobRun

LEAST_GRACE = timedelta(seconds=90)


@dataclass(frozen=True)
class JobHealth:
    job: Job
    run: JobRun | None
    is_paused: bool

    @property
    def is_late(self) -> bool:
        if self.is_paused:
            return False
        if not (self.run and self.run.succeeded_at):
            # Beat first runs a job one interval after it starts, which is a day for some.
            return self.job.every < LEAST_GRACE or bool(self.run and self.run.error)
        return clock.now() - self.run.succeeded_at > self.job.every + max(self.job.every / 4, LEAST_GRACE)


def job_health() -> list[JobHealth]:
    runs = JobRun.objects.in_bulk()
    paused = set(PeriodicTask.objects.filter(enabled=False).values_list("name", flat=True))
    return [JobHealth(job, runs.get(name), name in paused) for name, job in sorted(JOBS.items())]


def live(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> HttpResponse:
    """Redis is not asked: without it requests still succeed."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return live(request)


def jobs(request: HttpRequest) -> HttpResponse:
    if late := [health.job.name for health in job_health() if health.is_late]:
        return JsonResponse({"status": "late", "jobs": late}, status=503)
    return live(request)
