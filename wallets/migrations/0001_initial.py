import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.text
import django_fsm
from django.db import migrations, models

import core.clock
import core.db.records


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
        ("payments", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ItemPrice",
            fields=[
                ("item", models.CharField(max_length=128, primary_key=True, serialize=False)),
                ("price", models.PositiveBigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Lot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("origin", models.UUIDField(help_text="The purchase or the grant.")),
                ("paid", models.BooleanField()),
                ("reason", models.TextField(default="")),
                ("credits", models.BigIntegerField()),
                ("remaining", models.BigIntegerField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "has_credits",
                    models.GeneratedField(
                        db_persist=True, expression=models.Q(("remaining__gt", 0)), output_field=models.BooleanField()
                    ),
                ),
                (
                    "refunded",
                    models.BigIntegerField(default=0, help_text="Set aside for a card refund, or gone with one."),
                ),
                ("debt", models.BigIntegerField(default=0, help_text="Charged back, and not yet covered.")),
                (
                    "written_off",
                    models.BigIntegerField(default=0, help_text="Charged back, and no longer asked of the player."),
                ),
                (
                    "valued",
                    models.BigIntegerField(default=0, help_text="A paid lot's `remaining`, as of its last valuation."),
                ),
                (
                    "covered_by",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=django.contrib.postgres.fields.ArrayField(
                            base_field=models.BigIntegerField(), size=2
                        ),
                        default=list,
                        size=None,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("has_credits", True)),
                        fields=["subledger", "paid", "expires_at", "id"],
                        name="lot_spend_order",
                    ),
                    models.Index(
                        condition=models.Q(("expires_at__isnull", False), ("has_credits", True)),
                        fields=["expires_at"],
                        name="lot_expiry_due",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("debt__gt", 0),
                            ("written_off__gt", 0),
                            models.Q(("covered_by", []), _negated=True),
                            _connector="OR",
                        ),
                        fields=["subledger"],
                        name="lot_claimed",
                    ),
                    models.Index(condition=models.Q(("valued__gt", 0)), fields=["subledger"], name="lot_valued"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("debt__gte", 0),
                            ("remaining__gte", 0),
                            (
                                "remaining__lte",
                                django.db.models.expressions.CombinedExpression(
                                    models.F("credits"), "-", models.F("refunded")
                                ),
                            ),
                        ),
                        name="lot_within_bounds",
                    ),
                    models.UniqueConstraint(fields=("subledger", "origin", "paid"), name="credited_once"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Pack",
            fields=[
                ("id", models.CharField(max_length=128, primary_key=True, serialize=False)),
                (
                    "credits",
                    models.PositiveBigIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(999999999999),
                        ]
                    ),
                ),
                (
                    "bonus_credits",
                    models.PositiveBigIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(999999999999)]
                    ),
                ),
                ("prices", models.JSONField(help_text='Minor units by currency, such as {"EUR": 499}.')),
                ("on_sale", models.BooleanField(default=True)),
                (
                    "merchant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payments.merchant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Purchase",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("pack", models.TextField()),
                ("reference", models.TextField(default="", help_text="The client's own.")),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("credits", models.BigIntegerField()),
                ("bonus_credits", models.BigIntegerField()),
                (
                    "status",
                    django_fsm.FSMField(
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
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["subledger", "created_at"], name="purchase_history"),
                    models.Index(fields=["created_at"], name="purchase_time"),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("reference"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        condition=models.Q(("reference", ""), _negated=True),
                        name="purchase_search",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Valuation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("last_entry", models.BigIntegerField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("subledger",), name="one_valuation")],
            },
        ),
        migrations.CreateModel(
            name="Wallet",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("player", models.TextField()),
                ("frozen", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["created_at"], name="wallet_time"),
                    models.Index(condition=models.Q(("frozen", True)), fields=["created_at"], name="wallet_frozen"),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("player"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        name="wallet_search",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("subledger",), name="one_wallet")],
            },
        ),
        migrations.CreateModel(
            name="CardRefund",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("amount", models.BigIntegerField()),
                (
                    "lots",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=django.contrib.postgres.fields.ArrayField(
                            base_field=models.BigIntegerField(), size=2
                        ),
                        default=list,
                        size=None,
                    ),
                ),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[("parked", "Parked"), ("refunded", "Refunded"), ("failed", "Failed")],
                        default="parked",
                        max_length=50,
                    ),
                ),
                (
                    "purchase",
                    core.db.records.Sibling(
                        on_delete=django.db.models.deletion.PROTECT, related_name="refunds", to="wallets.purchase"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["created_at"], name="card_refund_time")],
            },
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("key", models.TextField()),
                ("price", models.BigIntegerField()),
                ("balance", models.BigIntegerField(help_text="The wallet's, just after.")),
                (
                    "remind_at",
                    models.DateTimeField(help_text="When its event goes out again for want of a delivery.", null=True),
                ),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("pending", "Pending"),
                            ("delivered", "Delivered"),
                            ("consumed", "Consumed"),
                            ("refunded", "Refunded"),
                        ],
                        default="pending",
                        max_length=50,
                    ),
                ),
                ("item", models.TextField()),
                (
                    "lots",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=django.contrib.postgres.fields.ArrayField(
                            base_field=models.BigIntegerField(), size=2
                        ),
                        default=list,
                        size=None,
                    ),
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
                        condition=models.Q(("remind_at__isnull", False)), fields=["remind_at"], name="spend_undelivered"
                    ),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("key"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        name="spend_search",
                    ),
                ],
            },
        ),
    ]
