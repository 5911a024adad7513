from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="row",
            name="kind",
            field=models.TextField(
                choices=[
                    ("capture", "Capture"),
                    ("capture_failed", "Capture failed"),
                    ("refund", "Refund"),
                    ("refund_failed", "Refund failed"),
                    ("chargeback", "Chargeback"),
                    ("chargeback_reversed", "Chargeback reversed"),
                    ("payout", "Payout"),
                    ("payout_failed", "Payout failed"),
                    ("release", "Release"),
                    ("fee", "Fee"),
                    ("reserve", "Reserve"),
                    ("bank_payout", "Bank payout"),
                    ("unknown", "Unknown"),
                ]
            ),
        ),
    ]
