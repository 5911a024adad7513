import django_fsm
from django.db import migrations, models

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [
        ("payments", "0003_waiting_calls"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="providerevent",
            name="provider_event_open",
        ),
        migrations.AddField(
            model_name="dispute",
            name="movements",
            field=models.JSONField(default=list, help_text="Each withdrawal and, as a negative amount, each return."),
        ),
        migrations.AddField(
            model_name="dispute",
            name="withdrawn",
            field=models.BigIntegerField(default=0, help_text="The sum of the movements."),
        ),
        migrations.AddField(
            model_name="operation",
            name="returned",
            field=models.BigIntegerField(default=0, help_text="What came back of a payout whose rest stays paid."),
        ),
        migrations.AddField(
            model_name="providerevent",
            name="subject",
            field=models.TextField(default="", help_text="If it is not ours, the provider's ID of what it is about."),
        ),
        migrations.AlterField(
            model_name="providerevent",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("received", "Received"),
                    ("applied", "Applied"),
                    ("unmatched", "Unmatched"),
                    ("dismissed", "Dismissed"),
                    ("failed", "Failed"),
                    ("not_ours", "Not Ours"),
                ],
                default="received",
                max_length=50,
            ),
        ),
        migrations.AddIndex(
            model_name="providerevent",
            index=models.Index(
                condition=models.Q(("status__in", ["received", "unmatched", "failed"])),
                fields=["created_at"],
                name="provider_event_open",
            ),
        ),
        migrations.AddIndex(
            model_name="providerevent",
            index=models.Index(
                condition=models.Q(("status", "not_ours")), fields=["subject"], name="provider_event_subject"
            ),
        ),
        install(__file__, "dispute_movements.sql"),
    ]
