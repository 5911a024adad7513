import datetime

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

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="LostCall",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ProviderPause",
            fields=[
                (
                    "provider",
                    models.CharField(
                        choices=[("stripe", "Stripe"), ("adyen", "Adyen")],
                        max_length=20,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("reason", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=core.clock.now, editable=False)),
            ],
        ),
        migrations.CreateModel(
            name="Transfer",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Merchant",
            fields=[
                ("id", models.CharField(max_length=128, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=1000)),
                ("created_at", models.DateTimeField(default=core.clock.now, editable=False)),
                (
                    "providers",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text='By currency, such as {"EUR": "adyen"}. Others go to Stripe.',
                    ),
                ),
                ("fee_bps", models.PositiveSmallIntegerField(default=0, verbose_name="fee in basis points")),
                (
                    "fixed_fees",
                    models.JSONField(
                        blank=True, default=dict, help_text='Minor units a payment, by currency, such as {"EUR": 25}.'
                    ),
                ),
                ("settlement_days", models.PositiveSmallIntegerField(default=2)),
                (
                    "payout_provider",
                    models.CharField(
                        choices=[("stripe", "Stripe"), ("adyen", "Adyen")], default="stripe", max_length=20
                    ),
                ),
                ("payout_account", models.CharField(blank=True, max_length=255)),
                (
                    "payout_every_days",
                    models.PositiveSmallIntegerField(default=0, help_text="0 for payouts on request only."),
                ),
                ("next_payout_at", models.DateTimeField(editable=False, null=True)),
                (
                    "charge_window_start",
                    models.TimeField(default=datetime.time(9, 0), help_text="In the hotel's time zone."),
                ),
                ("charge_window_end", models.TimeField(default=datetime.time(17, 0))),
                (
                    "card_update_hours",
                    models.PositiveSmallIntegerField(
                        default=168, help_text="How long a guest has to bring a new card. Visa asks for seven days."
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_payout_at__isnull", False)),
                        fields=["next_payout_at"],
                        name="merchant_payout_due",
                    ),
                    models.Index(fields=["created_at"], name="merchant_time"),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("id"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        name="merchant_id_search",
                    ),
                    models.Index(
                        models.Func(
                            django.db.models.functions.text.Lower("name"),
                            function="hashtext",
                            output_field=models.IntegerField(),
                        ),
                        name="merchant_name_search",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("fee_bps__lte", 10000)), name="fee_within_amount"),
                    models.CheckConstraint(
                        condition=models.Q(("charge_window_start__lt", models.F("charge_window_end"))),
                        name="window_ends_after_start",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("product", models.TextField(choices=[("card", "Card"), ("plan", "Plan"), ("wallet", "Wallet")])),
                ("owner", models.UUIDField(help_text="The plan's charge or the purchase that it pays for.", null=True)),
                ("reference", models.TextField()),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("token", models.TextField()),
                ("customer", models.TextField()),
                ("automatic", models.BooleanField()),
                ("cardholder_present", models.BooleanField()),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("processing", "Processing"),
                            ("requires_action", "Requires Action"),
                            ("authorized", "Authorized"),
                            ("captured", "Captured"),
                            ("declined", "Declined"),
                            ("blocked", "Blocked"),
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                            ("failed", "Failed"),
                        ],
                        default="processing",
                        max_length=50,
                    ),
                ),
                ("version", models.IntegerField(default=0)),
                ("failure_code", models.TextField(default="")),
                ("action", models.JSONField(null=True)),
                ("provider_reference", models.TextField(default="")),
                ("charge_reference", models.TextField(default="")),
                ("multicapture", models.BooleanField(default=False)),
                ("incremental", models.BooleanField(default=False)),
                ("expires_at", models.DateTimeField(null=True)),
                ("authorized", models.BigIntegerField(default=0)),
                ("captured", models.BigIntegerField(default=0)),
                ("remaining", models.BigIntegerField(default=0)),
                ("released", models.BigIntegerField(default=0)),
                ("refunded", models.BigIntegerField(default=0)),
                (
                    "over_refunded",
                    models.BigIntegerField(default=0, help_text="Refunded from a capture that then failed."),
                ),
                ("disputed", models.BigIntegerField(default=0)),
                (
                    "unsettled",
                    models.BigIntegerField(default=0, help_text="Its share of the merchant's pending funds."),
                ),
                ("settled", models.BigIntegerField(default=0, help_text="Before the fee.")),
                ("fee", models.BigIntegerField(default=0)),
                ("drawn", models.BigIntegerField(default=0, help_text="Taken from the merchant's settled funds.")),
                ("settle_at", models.DateTimeField(null=True)),
                (
                    "merchant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="payments",
                        to="payments.merchant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("position", models.IntegerField(default=0, help_text="Its turn among the payment's operations.")),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("authorize", "Authorize"),
                            ("increment", "Increment"),
                            ("capture", "Capture"),
                            ("cancel", "Cancel"),
                            ("refund", "Refund"),
                            ("payout", "Payout"),
                        ]
                    ),
                ),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("final", models.BooleanField(default=False)),
                ("reason", models.TextField(default="")),
                ("external", models.BooleanField(default=False, help_text="Made at the provider's own dashboard.")),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("queued", "Queued"),
                            ("unknown", "Unknown"),
                            ("pending", "Pending"),
                            ("needs_cardholder", "Needs Cardholder"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=50,
                    ),
                ),
                ("call", models.JSONField(help_text="The exact request, fixed before it is first sent.", null=True)),
                ("tries", models.IntegerField(default=0)),
                ("first_sent_at", models.DateTimeField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                (
                    "run_at",
                    models.DateTimeField(help_text="Empty once it ends, or while it waits its turn.", null=True),
                ),
                ("provider_reference", models.TextField(default="")),
                ("failure_code", models.TextField(default="")),
                (
                    "retry_at",
                    models.DateTimeField(help_text="If it failed for now, the earliest new attempt.", null=True),
                ),
                (
                    "reported_at",
                    models.DateTimeField(help_text="The provider's time of its latest word on this.", null=True),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("attention", models.TextField(default="", help_text="Why a person has to look at it.")),
                (
                    "merchant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="operations",
                        to="payments.merchant",
                    ),
                ),
                (
                    "payment",
                    core.db.records.Sibling(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="operations",
                        to="payments.payment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dispute",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("provider_reference", models.TextField(db_index=True)),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[("inquiry", "Inquiry"), ("open", "Open"), ("won", "Won"), ("lost", "Lost")],
                        default="inquiry",
                        max_length=50,
                    ),
                ),
                ("amount", models.BigIntegerField(default=0)),
                ("fee", models.BigIntegerField(default=0)),
                ("fee_currency", models.TextField(default="")),
                ("reason", models.TextField(default="")),
                ("respond_by", models.DateTimeField(null=True)),
                ("reported_at", models.DateTimeField()),
                (
                    "payment",
                    core.db.records.Sibling(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="disputes",
                        to="payments.payment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ProviderEvent",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("provider", models.TextField(choices=[("stripe", "Stripe"), ("adyen", "Adyen")])),
                ("notice", models.JSONField()),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("received", "Received"),
                            ("applied", "Applied"),
                            ("unmatched", "Unmatched"),
                            ("dismissed", "Dismissed"),
                            ("failed", "Failed"),
                        ],
                        default="received",
                        max_length=50,
                    ),
                ),
                ("problem", models.TextField(default="")),
                ("run_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("run_at__isnull", False)), fields=["run_at"], name="provider_event_due"
                    ),
                    models.Index(fields=["created_at"], name="provider_event_time"),
                    models.Index(
                        condition=models.Q(("status", "applied"), _negated=True),
                        fields=["created_at"],
                        name="provider_event_open",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RiskRule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("amount_cap", "Largest payment in a currency, in minor units"),
                            ("velocity", "Most payments an hour on one card"),
                            ("blocked_card", "Blocked card or customer"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "subject",
                    models.CharField(
                        blank=True,
                        db_index=True,
                        help_text="The currency, or the card's token or customer.",
                        max_length=255,
                    ),
                ),
                ("limit", models.PositiveBigIntegerField(blank=True, null=True)),
                (
                    "merchant",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty for all.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="payments.merchant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("subject", models.UUIDField()),
                ("operation", models.UUIDField(null=True)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("type", models.TextField()),
                ("amount", models.BigIntegerField()),
                ("provider_reference", models.TextField(default="")),
                ("detail", models.TextField(default="")),
            ],
            options={
                "indexes": [models.Index(fields=["subledger", "subject"], name="step_subject")],
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="step",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="2f1823e4060a4e3b90c55f20125f87239712341e",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_88870",
                    table="payments_step",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddField(
            model_name="transfer",
            name="payee",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="payments.merchant",
            ),
        ),
        migrations.AddField(
            model_name="transfer",
            name="payer",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="payments.merchant",
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False)), fields=["expires_at"], name="payment_expiry_due"
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("settle_at__isnull", False)), fields=["settle_at"], name="payment_settlement_due"
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(fields=["subledger", "owner"], name="payment_owner"),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(fields=["created_at", "id"], name="payment_time"),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(fields=["merchant", "created_at"], name="payment_merchant"),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(fields=["token", "created_at"], name="payment_card"),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                models.Func(
                    django.db.models.functions.text.Lower("reference"),
                    function="hashtext",
                    output_field=models.IntegerField(),
                ),
                name="payment_search",
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                models.Func(
                    django.db.models.functions.text.Lower("charge_reference"),
                    function="hashtext",
                    output_field=models.IntegerField(),
                ),
                name="payment_charge_search",
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("status", "expired")), fields=["created_at"], name="payment_expired"
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("failure_code", ""), _negated=True), fields=["created_at"], name="payment_failed"
            ),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "authorized",
                        django.db.models.expressions.CombinedExpression(
                            django.db.models.expressions.CombinedExpression(
                                models.F("captured"), "+", models.F("remaining")
                            ),
                            "+",
                            models.F("released"),
                        ),
                    ),
                    ("remaining__gte", 0),
                    ("released__gte", 0),
                    ("unsettled__gte", 0),
                ),
                name="hold_adds_up",
            ),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(("refunded__gte", 0), ("refunded__lte", models.F("captured"))),
                name="refunds_within_capture",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(condition=models.Q(("run_at__isnull", False)), fields=["run_at"], name="operation_due"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(fields=["subledger", "payment"], name="operation_payment"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(fields=["provider_reference"], name="operation_reference"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                models.Func(
                    django.db.models.functions.text.Lower("provider_reference"),
                    function="hashtext",
                    output_field=models.IntegerField(),
                ),
                name="operation_search",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("kind__in", ["refund", "payout"])),
                fields=["kind", "created_at"],
                name="operation_rare_kind",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(fields=["created_at", "id"], name="operation_time"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("kind", "payout")), fields=["merchant", "created_at"], name="operation_payout"
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("attention", ""), _negated=True), fields=["created_at"], name="operation_attention"
            ),
        ),
        migrations.AddIndex(
            model_name="dispute",
            index=models.Index(fields=["subledger", "payment"], name="dispute_payment"),
        ),
        migrations.AddIndex(
            model_name="dispute",
            index=models.Index(fields=["created_at"], name="dispute_time"),
        ),
        migrations.AddIndex(
            model_name="dispute",
            index=models.Index(
                condition=models.Q(("status__in", ["inquiry", "open"])), fields=["created_at"], name="dispute_open"
            ),
        ),
        migrations.AddIndex(
            model_name="dispute",
            index=models.Index(
                models.Func(
                    django.db.models.functions.text.Lower("provider_reference"),
                    function="hashtext",
                    output_field=models.IntegerField(),
                ),
                name="dispute_search",
            ),
        ),
        migrations.AddIndex(
            model_name="transfer",
            index=models.Index(fields=["created_at"], name="transfer_time"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="transfer",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="6b72c3efd1caacc1d5ffe6ae7bc6d7bd090e74e5",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_0e074",
                    table="payments_transfer",
                    when="BEFORE",
                ),
            ),
        ),
    ]
