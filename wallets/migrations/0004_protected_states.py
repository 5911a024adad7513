import django_fsm
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("wallets", "0003_replaced_bonus"),
    ]

    operations = [
        migrations.AlterField(
            model_name="cardrefund",
            name="status",
            field=django_fsm.FSMField(
                choices=[("parked", "Parked"), ("refunded", "Refunded"), ("failed", "Failed")],
                default="parked",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="purchase",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("started", "Started"),
                    ("charged", "Charged"),
                    ("credited", "Credited"),
                    ("refund_pending", "Refund Pending"),
                    ("refunded", "Refunded"),
                    ("charged_back", "Charged Back"),
                    ("failed", "Failed"),
                ],
                default="started",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="spend",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("pending", "Pending"),
                    ("delivered", "Delivered"),
                    ("consumed", "Consumed"),
                    ("refunded", "Refunded"),
                ],
                default="pending",
                max_length=50,
                protected=True,
            ),
        ),
    ]
