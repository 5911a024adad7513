from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0002_functions"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="removed",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AlterField(
            model_name="endpoint",
            name="active",
            field=models.BooleanField(default=True, help_text="Events wait for up to 30 days while it is not active."),
        ),
    ]
