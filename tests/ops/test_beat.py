import json
from datetime import timedelta
from importlib import import_module
from unittest.mock import patch

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from config import celery_app
from core.jobs import JOBS
from core.models import JobRun
from ops.beat import SET_BY_STAFF, Scheduler


@pytest.fixture(autouse=True)
def tasks():
    celery_app.finalize()  # As the `beat` command does.


def run_all(world, beat):
    """Returns the jobs that ran once beat had sent each of its entries."""
    for name in beat.schedule.keys() & JOBS.keys():
        beat.apply_async(beat.schedule[name], advance=False)
    world.work()
    return set(JobRun.objects.exclude(succeeded_at=None).values_list("name", flat=True))


def test_beat_starts_each_job_as_a_task_of_its_own_name(world):
    beat = Scheduler(celery_app)

    assert [beat.schedule[name].task for name in JOBS] == list(JOBS)
    assert run_all(world, beat) == set(JOBS)


def test_the_upgrade_keeps_stored_intervals_and_pauses(world):
    hourly = IntervalSchedule.objects.create(every=3600, period="seconds")
    for name in JOBS:
        PeriodicTask.objects.create(name=name, task="run_job", args=json.dumps([name]), interval=hourly)
    PeriodicTask.objects.filter(name="audit").update(description=SET_BY_STAFF)
    PeriodicTask.objects.filter(name="pay_out_merchants").update(enabled=False)

    import_module("ops.migrations.0001_named_tasks").name_tasks(apps, connection.schema_editor())

    beat = Scheduler(celery_app)
    assert beat.schedule["audit"].schedule.run_every == timedelta(hours=1)
    assert run_all(world, beat) == set(JOBS) - {"pay_out_merchants"}


def test_restarts_of_beat_do_not_put_off_a_daily_jobs_first_run(world):
    with patch("django.utils.timezone.now", return_value=timezone.now() - timedelta(hours=25)):
        Scheduler(celery_app)

    assert Scheduler(celery_app).schedule["audit"].is_due().is_due
