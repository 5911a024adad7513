import django_fsm
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("schedules", "0002_terms_and_refunds"),
    ]

    operations = [
        migrations.AlterField(
            model_name="change",
            name="status",
            field=django_fsm.FSMField(
                choices=[("pending", "Pending"), ("applied", "Applied"), ("dropped", "Dropped")],
                default="pending",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="charge",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("scheduled", "Scheduled"),
                    ("queued", "Queued"),
                    ("in_progress", "In Progress"),
                    ("succeeded", "Succeeded"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                ],
                default="scheduled",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="plan",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("processing", "Processing"),
                    ("requires_action", "Requires Action"),
                    ("active", "Active"),
                    ("past_due", "Past Due"),
                    ("paid", "Paid"),
                    ("declined", "Declined"),
                    ("cancelled", "Cancelled"),
                ],
                default="processing",
                max_length=50,
                protected=True,
            ),
        ),
    ]
