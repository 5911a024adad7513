"""Points beat's stored schedules at each job's own task. Intervals, pauses and the times of last runs stay."""

import json
from typing import Any

from django.db import migrations


def name_tasks(apps: Any, schema_editor: Any) -> None:
    schedules = apps.get_model("django_celery_beat", "PeriodicTask").objects.using(schema_editor.connection.alias)
    for schedule in schedules.filter(task="run_job"):
        job, *_ = json.loads(schedule.args) or [schedule.name]
        schedules.filter(pk=schedule.pk).update(task=job, args="[]")


class Migration(migrations.Migration):
    dependencies = [("django_celery_beat", "0019_alter_periodictasks_options")]
    operations = [migrations.RunPython(name_tasks)]
