"""The jobs that beat starts, and the record of their last run."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from celery import current_app, shared_task

from core import clock
from core.logs import without_data
from core.models import JobRun


@dataclass(frozen=True)
class Job:
    name: str
    every: timedelta
    work: Callable[[], int]
    next_due: Callable[[], datetime | None] | None

    def __call__(self) -> int:
        run, _ = JobRun.objects.update_or_create(name=self.name, defaults={"started_at": clock.now()})
        try:
            run.rows, run.succeeded_at, run.error = self.work(), clock.now(), ""
        except Exception as error:
            run.error = without_data(error) or type(error).__name__
            raise
        finally:
            run.save()
        return run.rows

    def enqueue(self) -> None:
        """Asks a worker to run it once."""
        current_app.tasks[self.name].delay()


JOBS: dict[str, Job] = {}


def job(
    *, every: timedelta, next_due: Callable[[], datetime | None] | None = None
) -> Callable[[Callable[[], int]], Job]:
    """Declares a beat job, and a Celery task of the same name. Operators know it by that name, so it must not change.

    The job returns how many rows it handled. `next_due` is when it next has work.
    """

    def register(work: Callable[[], int]) -> Job:
        declared = JOBS[work.__name__] = Job(work.__name__, every, work, next_due)

        @shared_task(name=declared.name)
        def run() -> int:
            return declared()

        return declared

    return register
