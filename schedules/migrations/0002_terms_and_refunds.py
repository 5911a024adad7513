from datetime import time

from django.db import migrations, models

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [
        ("payments", "0002_agreed_terms"),
        ("schedules", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            "plan",
            "fee_bps",
            models.PositiveSmallIntegerField(default=0, verbose_name="fee in basis points"),
            preserve_default=False,
        ),
        migrations.AddField("plan", "fixed_fee", models.BigIntegerField(default=0), preserve_default=False),
        migrations.AddField("plan", "keep_fee_on_refund", models.BooleanField(default=False), preserve_default=False),
        migrations.AddField(
            "plan", "settlement_days", models.PositiveSmallIntegerField(default=0), preserve_default=False
        ),
        migrations.AddField("plan", "charge_window_start", models.TimeField(default=time(9)), preserve_default=False),
        migrations.AddField("plan", "charge_window_end", models.TimeField(default=time(17)), preserve_default=False),
        migrations.AddField(
            "plan", "card_update_hours", models.PositiveSmallIntegerField(default=0), preserve_default=False
        ),
        *(
            migrations.AddField(model_name="plan", name=name, field=models.BigIntegerField(default=0, help_text=text))
            for name, text in {
                "promised": "The least that `refunded` can be, whatever is still open.",
                "duplicated": "The part of `paid` that paid a charge a second time.",
                "refunded_elsewhere": "Paid back by the hotel itself, not to a card.",
            }.items()
        ),
        migrations.RemoveField(model_name="plan", name="card_refusal"),
        migrations.AddField(
            model_name="charge",
            name="extra",
            field=models.BooleanField(
                default=False, help_text="The total rose after full payment, or during the stay."
            ),
        ),
        migrations.AddField(model_name="change", name="refund", field=models.BigIntegerField(null=True)),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("deadline_at", None), ("status", "past_due")),
                fields=["created_at"],
                name="plan_left_owing",
            ),
        ),
        install(__file__, "stored_plans.sql"),
    ]
