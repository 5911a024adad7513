import django.contrib.postgres.fields
from django.db import migrations, models

import core.models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0005_functions"),
    ]

    operations = [
        migrations.RenameModel(
            old_name="Feed",
            new_name="EventFeed",
        ),
        migrations.AlterField(
            model_name="client",
            name="scopes",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(choices=core.models.api_scopes, max_length=20), size=None
            ),
        ),
    ]
