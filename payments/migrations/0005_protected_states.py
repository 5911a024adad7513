import django_fsm
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("payments", "0004_what_providers_moved"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dispute",
            name="status",
            field=django_fsm.FSMField(
                choices=[("inquiry", "Inquiry"), ("open", "Open"), ("won", "Won"), ("lost", "Lost")],
                default="inquiry",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="operation",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("queued", "Queued"),
                    ("unknown", "Unknown"),
                    ("pending", "Pending"),
                    ("needs_cardholder", "Needs Cardholder"),
                    ("succeeded", "Succeeded"),
                    ("failed", "Failed"),
                ],
                default="queued",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="payment",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("processing", "Processing"),
                    ("requires_action", "Requires Action"),
                    ("authorized", "Authorized"),
                    ("captured", "Captured"),
                    ("declined", "Declined"),
                    ("blocked", "Blocked"),
                    ("cancelled", "Cancelled"),
                    ("expired", "Expired"),
                    ("failed", "Failed"),
                ],
                default="processing",
                max_length=50,
                protected=True,
            ),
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
                protected=True,
            ),
        ),
    ]
