import os
from typing import Any

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

app = Celery("quittance")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()


@app.on_after_finalize.connect
def schedule_jobs(**_: Any) -> None:
    from core.jobs import JOBS  # Filled as Django loads the apps.

    app.conf.beat_schedule = {name: {"task": name, "schedule": job.every} for name, job in JOBS.items()}
