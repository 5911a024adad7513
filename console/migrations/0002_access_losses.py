import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("otp_totp", "0003_add_timestamps"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="staffaction",
            name="access_losses",
            field=models.IntegerField(db_default=0, default=0, help_text="The user's count of them at the time."),
        ),
        migrations.CreateModel(
            name="AccessLoss",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        install(__file__, "access_loss.sql"),
        install(__file__, "deactivated.sql"),
    ]
