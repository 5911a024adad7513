from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payments", "0002_agreed_terms"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("status__in", ["queued", "pending"])),
                fields=["created_at"],
                name="operation_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("kind", "payout"), ("status", "failed")),
                fields=["created_at"],
                name="payout_failed",
            ),
        ),
    ]
