import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
from django.db import migrations, models

import core.clock
import core.db.records
import core.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Client",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "scopes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[
                                ("merchants", "Merchants"),
                                ("payments", "Payments"),
                                ("payouts", "Payouts"),
                                ("plans", "Plans"),
                                ("wallets", "Wallets"),
                                ("events", "Events"),
                                ("reports", "Reports"),
                                ("metrics", "Metrics"),
                            ],
                            max_length=20,
                        ),
                        size=None,
                    ),
                ),
                (
                    "merchant",
                    models.CharField(blank=True, help_text="If set, the only merchant that it sees.", max_length=128),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "url",
                    models.CharField(
                        max_length=500, validators=[django.core.validators.URLValidator(["https", "http"])]
                    ),
                ),
                ("secret", models.CharField(default=core.models.new_signing_secret, editable=False, max_length=100)),
                ("old_secret", models.CharField(default="", editable=False, max_length=100)),
                ("old_secret_until", models.DateTimeField(editable=False, null=True)),
                (
                    "type_prefixes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=50),
                        blank=True,
                        default=list,
                        help_text="Empty for all events.",
                        size=None,
                    ),
                ),
                (
                    "merchant",
                    models.CharField(blank=True, help_text="If set, only this merchant's events.", max_length=128),
                ),
                (
                    "active",
                    models.BooleanField(default=True, help_text="Events wait while the endpoint is not active."),
                ),
                ("busy_until", models.DateTimeField(editable=False, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last_number", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="JobRun",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("started_at", models.DateTimeField()),
                ("succeeded_at", models.DateTimeField(null=True)),
                ("rows", models.BigIntegerField(default=0)),
                ("error", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Subledger",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hash", models.CharField(editable=False, max_length=64, unique=True)),
                ("hint", models.CharField(editable=False, help_text="The key's last characters.", max_length=4)),
                ("created_at", models.DateTimeField(default=core.clock.now, editable=False)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "client",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="keys", to="core.client"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("number", models.BigIntegerField(null=True)),
                ("created_at", models.DateTimeField()),
                ("type", models.TextField()),
                ("merchant", models.TextField(default="")),
                ("data", models.JSONField()),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("number__isnull", False)), fields=["number"], name="event_feed"),
                    models.Index(condition=models.Q(("number__isnull", True)), fields=["id"], name="event_to_number"),
                    models.Index(
                        condition=models.Q(("type", "spend.created"), _negated=True),
                        fields=["subledger", "id"],
                        name="event_history",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="SetAside",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("work", models.TextField()),
                ("item", models.TextField()),
                ("error", models.TextField()),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("failed_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("work", "item"), name="set_aside_once")],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("run_at", models.DateTimeField(null=True)),
                ("delivered_at", models.DateTimeField(null=True)),
                ("attempts", models.JSONField(default=list)),
                (
                    "endpoint",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="core.endpoint"),
                ),
                ("event", core.db.records.Sibling(on_delete=django.db.models.deletion.CASCADE, to="core.event")),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(
                        condition=models.Q(("run_at__isnull", False)),
                        fields=["endpoint", "run_at"],
                        name="delivery_due",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("key", models.TextField()),
                ("fingerprint", models.BigIntegerField()),
                ("running_until", models.DateTimeField(null=True)),
                ("refusal", models.TextField(default="")),
                (
                    "reply",
                    models.TextField(help_text="The reply's body, or the refusal's detail, until pruned.", null=True),
                ),
                (
                    "client",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="core.client",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("reply__isnull", False)), fields=["created_at"], name="request_to_prune"
                    ),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("key"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        name="request_search",
                    ),
                ],
            },
        ),
    ]
