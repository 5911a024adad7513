from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("wallets", "0002_functions")]
    operations = [
        migrations.AddField(
            model_name="lot",
            name="replaced",
            field=models.BigIntegerField(
                default=0, help_text="Spent bonus that paid credits replaced for a card refund."
            ),
        ),
        # Processes of the version before go on adding lots until they are restarted.
        migrations.RunSQL("ALTER TABLE wallets_lot ALTER replaced SET DEFAULT 0", migrations.RunSQL.noop),
    ]
