import django.contrib.postgres.indexes
import django.db.models.deletion
import django_fsm
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import core.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="BankPayout",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("batch", models.TextField(db_collation="C", db_index=True)),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("arrived", models.BigIntegerField(null=True)),
                ("confirmed_at", models.DateTimeField(null=True)),
                ("confirmed_by", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                (
                    "provider",
                    models.TextField(
                        choices=[("stripe", "Stripe"), ("adyen", "Adyen")], primary_key=True, serialize=False
                    ),
                ),
                ("cursor", models.TextField(default="")),
                (
                    "checked_until",
                    models.DateTimeField(help_text="An earlier entry is matched, or has had a break.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Match",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("entry", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "row",
                    models.BigIntegerField(help_text="Empty where a person settled the entry with no row.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("name", models.TextField()),
                ("source", models.TextField(help_text="Who or what brought it.")),
                ("options", models.JSONField(default=dict)),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("imported", "Imported"),
                            ("refused", "Refused"),
                            ("missing", "Missing"),
                        ],
                        default="waiting",
                        max_length=50,
                    ),
                ),
                ("percent_done", models.SmallIntegerField(default=0)),
                ("problem", models.TextField(default="")),
                ("run_at", models.DateTimeField(null=True)),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("rows", models.BigIntegerField(default=0)),
                ("matched", models.BigIntegerField(default=0)),
                (
                    "left_out",
                    models.BigIntegerField(default=0, help_text="Overdue movements of its days that it does not hold."),
                ),
                (
                    "totals",
                    models.JSONField(default=dict, help_text="Net by currency, without the payouts to our bank."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Row",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                (
                    "cause",
                    models.UUIDField(help_text="The payment or the merchant's payout that it is about.", null=True),
                ),
                ("amount", models.BigIntegerField(help_text="As the card paid it.")),
                ("fee", models.BigIntegerField()),
                ("net", models.BigIntegerField()),
                ("line", models.IntegerField()),
                ("copy", models.IntegerField(help_text="Above 1 where its file holds the very same row again.")),
                ("day", models.DateField()),
                ("adds_up", models.BooleanField()),
                ("booked", models.BooleanField()),
                ("fee_passed_on", models.BooleanField(help_text="Its fee was booked already, as the merchant's cost.")),
                ("key", models.TextField(db_collation="C")),
                ("type", models.TextField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("capture", "Capture"),
                            ("capture_failed", "Capture failed"),
                            ("refund", "Refund"),
                            ("refund_failed", "Refund failed"),
                            ("chargeback", "Chargeback"),
                            ("chargeback_reversed", "Chargeback reversed"),
                            ("payout", "Payout"),
                            ("payout_failed", "Payout failed"),
                            ("fee", "Fee"),
                            ("reserve", "Reserve"),
                            ("bank_payout", "Bank payout"),
                            ("unknown", "Unknown"),
                        ]
                    ),
                ),
                ("batch", models.TextField(db_collation="C")),
                ("payment_reference", models.TextField()),
                ("reference", models.TextField()),
                ("our_key", models.TextField()),
                ("currency", models.TextField()),
                ("net_currency", models.TextField()),
                (
                    "problem",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("ours_only", "Ours only"),
                            ("theirs_only", "Theirs only"),
                            ("other_amount", "Another amount"),
                            ("other_currency", "Another currency"),
                            ("duplicate", "Duplicate"),
                            ("unknown_type", "Unknown type"),
                            ("does_not_add_up", "Does not add up"),
                            ("payout_differs", "Payout differs from its rows"),
                            ("arrival_differs", "Another amount arrived"),
                        ],
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("report", models.UUIDField(db_index=True)),
                ("content", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Break",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("ours_only", "Ours only"),
                            ("theirs_only", "Theirs only"),
                            ("other_amount", "Another amount"),
                            ("other_currency", "Another currency"),
                            ("duplicate", "Duplicate"),
                            ("unknown_type", "Unknown type"),
                            ("does_not_add_up", "Does not add up"),
                            ("payout_differs", "Payout differs from its rows"),
                            ("arrival_differs", "Another amount arrived"),
                        ]
                    ),
                ),
                ("entry", models.BigIntegerField(help_text="Our side of it, in `clearing`.", null=True)),
                ("cause", models.UUIDField(null=True)),
                ("amount", models.BigIntegerField(help_text="Their figure less ours, for money that comes to us.")),
                ("currency", models.TextField()),
                ("day", models.DateField(help_text="When the money moved.")),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("open", "Open"),
                            ("cleared", "Closed by itself"),
                            ("adjusted", "Adjusted"),
                            ("written_off", "Written Off"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="open",
                        max_length=50,
                    ),
                ),
                ("reason", models.TextField(default="")),
                ("closed_by", models.TextField(default="")),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reconciliation.bankpayout",
                    ),
                ),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="match",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="fb2ffa65e35fea265b6437b7852fb6c25d60a648",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_7cce1",
                    table="reconciliation_match",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="report",
            index=models.Index(condition=models.Q(("run_at__isnull", False)), fields=["run_at"], name="report_due"),
        ),
        migrations.AddIndex(
            model_name="report",
            index=models.Index(fields=["created_at"], name="report_time"),
        ),
        migrations.AddField(
            model_name="row",
            name="report",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="reconciliation.report",
            ),
        ),
        migrations.AddField(
            model_name="break",
            name="row",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="reconciliation.row",
            ),
        ),
        migrations.AddField(
            model_name="bankpayout",
            name="row",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="reconciliation.row",
            ),
        ),
        migrations.AddIndex(
            model_name="row",
            index=django.contrib.postgres.indexes.HashIndex(fields=["key"], name="row_key"),
        ),
        migrations.AddIndex(
            model_name="row",
            index=models.Index(condition=models.Q(("batch", ""), _negated=True), fields=["batch"], name="row_batch"),
        ),
        migrations.AddIndex(
            model_name="row",
            index=models.Index(fields=["report"], name="row_report"),
        ),
        migrations.AddIndex(
            model_name="row",
            index=django.contrib.postgres.indexes.BrinIndex(autosummarize=True, fields=["day"], name="row_day"),
        ),
        migrations.AddIndex(
            model_name="break",
            index=models.Index(fields=["created_at", "id"], name="break_time"),
        ),
        migrations.AddIndex(
            model_name="break",
            index=models.Index(condition=models.Q(("status", "open")), fields=["created_at"], name="break_open"),
        ),
        migrations.AddIndex(
            model_name="break",
            index=models.Index(condition=models.Q(("entry__isnull", False)), fields=["entry"], name="break_entry"),
        ),
        migrations.AddIndex(
            model_name="break",
            index=models.Index(condition=models.Q(("payout__isnull", False)), fields=["payout"], name="break_payout"),
        ),
        migrations.AddIndex(
            model_name="bankpayout",
            index=models.Index(fields=["created_at"], name="bank_payout_time"),
        ),
    ]
