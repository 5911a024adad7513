import django_fsm
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0002_released_holds"),
    ]

    operations = [
        migrations.AlterField(
            model_name="break",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("open", "Open"),
                    ("cleared", "Closed by itself"),
                    ("adjusted", "Adjusted"),
                    ("written_off", "Written Off"),
                    ("dismissed", "Dismissed"),
                ],
                default="open",
                max_length=50,
                protected=True,
            ),
        ),
        migrations.AlterField(
            model_name="report",
            name="status",
            field=django_fsm.FSMField(
                choices=[
                    ("waiting", "Waiting"),
                    ("imported", "Imported"),
                    ("refused", "Refused"),
                    ("missing", "Missing"),
                ],
                default="waiting",
                max_length=50,
                protected=True,
            ),
        ),
    ]
