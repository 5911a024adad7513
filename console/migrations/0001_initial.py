import uuid

import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import core.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="StaffAction",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4,
                        help_text="A record that the action made has the same ID.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("action", models.TextField()),
                ("status", models.TextField(choices=[("done", "Done"), ("requested", "Requested")], default="done")),
                ("effect", models.TextField()),
                ("reason", models.TextField(default="")),
                ("amount", models.BigIntegerField(null=True)),
                ("currency", models.TextField(default="")),
                ("target_model", models.TextField(default="")),
                ("target_id", models.TextField(default="")),
                ("target_version", models.TextField(default="")),
                ("subledger", models.BigIntegerField(db_index=True, null=True)),
                ("inputs", models.JSONField(default=dict)),
                (
                    "decides",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decision",
                        to="console.staffaction",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Empty for the command line.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["created_at", "id"], name="action_time"),
                    models.Index(fields=["user", "created_at"], name="action_user"),
                    models.Index(fields=["target_id", "created_at"], name="action_target"),
                    models.Index(
                        condition=models.Q(("status", "requested")), fields=["created_at"], name="action_requested"
                    ),
                ],
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="staffaction",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="e702c4a90b5e6aca7facd2140884a7026e9b27d6",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_009e7",
                    table="console_staffaction",
                    when="BEFORE",
                ),
            ),
        ),
    ]
