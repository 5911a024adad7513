import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.text
import django_fsm
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

import core.clock
import core.db.records


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("payments", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("version", models.IntegerField(help_text="The plan's version when it was asked for.")),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[("pending", "Pending"), ("applied", "Applied"), ("dropped", "Dropped")],
                        default="pending",
                        max_length=50,
                    ),
                ),
                ("asked_by", models.TextField()),
                ("reason", models.TextField(default="")),
                ("total", models.BigIntegerField(null=True)),
                ("check_in", models.DateField(null=True)),
                ("card", models.JSONField(null=True)),
                ("waive", models.BigIntegerField(null=True)),
                ("cancel", models.BooleanField(default=False)),
                ("keep", models.BigIntegerField(null=True)),
                ("before", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("position", models.SmallIntegerField()),
                ("percent", models.DecimalField(decimal_places=20, max_digits=24)),
                (
                    "days_before_check_in",
                    models.SmallIntegerField(help_text="Empty for a part that is due at booking.", null=True),
                ),
                ("amount", models.BigIntegerField()),
                ("due_at", models.DateTimeField()),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("scheduled", "Scheduled"),
                            ("queued", "Queued"),
                            ("in_progress", "In Progress"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="scheduled",
                        max_length=50,
                    ),
                ),
                ("run_at", models.DateTimeField(help_text="Set only on the plan's next charge.", null=True)),
                ("retry_at", models.DateTimeField(null=True)),
                ("attempts", models.SmallIntegerField(default=0)),
                ("declines", models.SmallIntegerField(default=0, help_text="In a row, on the plan's present card.")),
                ("failure_code", models.TextField(default="")),
                ("defaulted", models.BooleanField(default=False, help_text="It has failed for good at least once.")),
                ("reminded", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="MonthEnd",
            fields=[
                ("month", models.DateField(help_text="Its first day.", primary_key=True, serialize=False)),
                ("upcoming", models.JSONField()),
                ("failed", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("booking", models.TextField()),
                ("number", models.SmallIntegerField(help_text="Counts the booking's plans.")),
                ("currency", models.TextField()),
                ("check_in", models.DateField()),
                ("time_zone", models.TextField()),
                (
                    "policy",
                    models.JSONField(help_text="Pairs of days before check-in and the percent that is not owed."),
                ),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("token", models.TextField()),
                ("customer", models.TextField()),
                (
                    "card_refusal",
                    models.TextField(default="", help_text="A decline after which the card may not be tried again."),
                ),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("processing", "Processing"),
                            ("requires_action", "Requires Action"),
                            ("active", "Active"),
                            ("past_due", "Past Due"),
                            ("paid", "Paid"),
                            ("declined", "Declined"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="processing",
                        max_length=50,
                    ),
                ),
                ("version", models.IntegerField(default=0)),
                ("total", models.BigIntegerField()),
                ("paid", models.BigIntegerField(default=0)),
                (
                    "refunded",
                    models.BigIntegerField(default=0, help_text="Counts from the moment that a refund is owed."),
                ),
                ("open", models.BigIntegerField()),
                ("waived", models.BigIntegerField(default=0)),
                (
                    "forgiven",
                    models.BigIntegerField(
                        default=0, help_text="Waived on purpose, not for being too small to charge."
                    ),
                ),
                ("disputed", models.BigIntegerField(default=0)),
                (
                    "refund_owed",
                    models.BigIntegerField(default=0, help_text="The part of `refunded` that is not on its way."),
                ),
                (
                    "deadline_at",
                    models.DateTimeField(help_text="When it is cancelled for want of a card that pays.", null=True),
                ),
                ("review_at", models.DateTimeField(help_text="Its next reminder or deadline.", null=True)),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="monthend",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="13cea3dd84fe11b797a8f8f5444255f1d7f0270d",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_69a97",
                    table="schedules_monthend",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="merchant",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="plans",
                to="payments.merchant",
            ),
        ),
        migrations.AddField(
            model_name="charge",
            name="plan",
            field=core.db.records.Sibling(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="charges", to="schedules.plan"
            ),
        ),
        migrations.AddField(
            model_name="change",
            name="plan",
            field=core.db.records.Sibling(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="changes", to="schedules.plan"
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("review_at__isnull", False)), fields=["review_at"], name="plan_review_due"
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["created_at"], name="plan_time"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("deadline_at__isnull", False)), fields=["deadline_at"], name="plan_deadline"
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                models.Func(
                    django.db.models.functions.text.Lower("booking"),
                    function="hashtext",
                    output_field=models.IntegerField(),
                ),
                name="plan_search",
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["check_in"], name="plan_check_in"),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.UniqueConstraint(fields=("subledger", "number"), name="plan_number"),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("open__gte", 0),
                    (
                        "total",
                        django.db.models.expressions.CombinedExpression(
                            django.db.models.expressions.CombinedExpression(
                                django.db.models.expressions.CombinedExpression(
                                    models.F("paid"), "-", models.F("refunded")
                                ),
                                "+",
                                models.F("open"),
                            ),
                            "+",
                            models.F("waived"),
                        ),
                    ),
                    ("waived__gte", 0),
                ),
                name="plan_adds_up",
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("run_at__isnull", False)), fields=["provider", "run_at"], name="charge_due"
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("status__in", ["queued", "in_progress"])), fields=["due_at"], name="charge_running"
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("status__in", ["scheduled", "queued", "failed"])),
                fields=["due_at"],
                name="charge_unpaid",
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(fields=["subledger"], name="charge_subledger"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(fields=["created_at"], name="charge_time"),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["subledger"], name="change_subledger"),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["created_at"], name="change_time"),
        ),
    ]
