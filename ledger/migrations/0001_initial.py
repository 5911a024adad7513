import django.contrib.postgres.indexes
import django.db.models.deletion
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
            name="AccountCode",
            fields=[
                (
                    "account",
                    models.CharField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ],
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("code", models.CharField(max_length=50)),
            ],
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                ("month", models.DateField(help_text="Its first day.", primary_key=True, serialize=False)),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(unique=True)),
                ("closed_at", models.DateTimeField(default=core.clock.now)),
                ("closed_by", models.TextField()),
                ("signed_off", models.JSONField(help_text="What was still open at the close, with its count.")),
                (
                    "balances",
                    models.JSONField(
                        help_text="Each account, currency and balance at its end, for the audit to compare."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("starts_at", models.DateTimeField()),
                (
                    "account",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("party", models.TextField()),
                ("currency", models.TextField()),
                ("kind", models.TextField()),
                ("amount", models.DecimalField(decimal_places=0, max_digits=38)),
                (
                    "span",
                    models.TextField(choices=[("year", "Year"), ("month", "Month"), ("day", "Day"), ("hour", "Hour")]),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Unrolled",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("starts_at", models.DateTimeField()),
                (
                    "account",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("party", models.TextField()),
                ("currency", models.TextField()),
                ("kind", models.TextField()),
                ("amount", models.DecimalField(decimal_places=0, max_digits=38)),
            ],
        ),
        migrations.CreateModel(
            name="Adjustment",
            fields=[
                ("subledger", models.BigIntegerField()),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=core.clock.now)),
                ("dated", models.DateField(help_text="The day that it belongs to, even if that was closed by then.")),
                (
                    "debit",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("debit_party", models.TextField()),
                (
                    "credit",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("credit_party", models.TextField()),
                ("amount", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("reason", models.TextField()),
                ("asked_by", models.TextField()),
                ("approved_by", models.TextField()),
                (
                    "reverses",
                    core.db.records.Sibling(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversals",
                        to="ledger.adjustment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Balance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("balance", models.BigIntegerField()),
                (
                    "account",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("currency", models.TextField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("subledger", "account", "currency"), name="one_balance"),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("account__in", ("debt", "owed")), ("balance__lte", 0)),
                            models.Q(models.Q(("account__in", ("debt", "owed")), _negated=True), ("balance__gte", 0)),
                            _connector="OR",
                        ),
                        name="balance_never_crosses_zero",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subledger", models.BigIntegerField()),
                ("posting", models.BigIntegerField()),
                ("amount", models.BigIntegerField(help_text="Positive for a credit, negative for a debit.")),
                ("posted_at", models.DateTimeField()),
                ("cause", models.UUIDField(help_text="The payment, spend or other record that it accounts for.")),
                ("kind", models.TextField()),
                (
                    "account",
                    models.TextField(
                        choices=[
                            ("authorized", "Holds on cards, not yet captured"),
                            ("clearing", "Moved at the provider, and in no settlement report yet"),
                            ("refunds_due", "Refunds that the provider has yet to confirm"),
                            ("payouts_due", "Payouts that the provider has yet to confirm"),
                            ("held", "Authorized for the merchant"),
                            ("pending", "Captured for the merchant, not yet settled"),
                            ("available", "Settled, and free to pay out"),
                            ("debt", "What the merchant owes"),
                            ("platform_fees", "Fees earned from the merchant"),
                            ("paid", "Paid credits in wallets"),
                            ("free", "Free credits in wallets"),
                            ("parked", "Credits set aside for a card refund"),
                            ("owed", "Credits that players owe"),
                            ("sold", "Credits sold"),
                            ("granted", "Credits given away"),
                            ("spent", "Credits spent"),
                            ("expired", "Credits expired"),
                            ("taken_back", "Credits taken back when the money went back"),
                            ("credit_sales", "Paid for credits, less what went back"),
                            ("deferred_revenue", "Paid credits in wallets, at their price"),
                            ("credit_revenue", "Paid credits spent, at their price"),
                            ("provider_balance", "Settled by the provider, not yet paid to our bank"),
                            ("provider_fees", "Fees that the provider charged us"),
                            ("in_transit", "Paid out by the provider, not yet seen at the bank"),
                            ("conversion", "Both sides of the provider's currency conversions"),
                            ("bank", "Our bank account"),
                            ("write_offs", "Differences and debts written off"),
                            ("adjustments", "The other side of manual adjustments"),
                            ("transit", "Between two subledgers; always zero in total"),
                        ]
                    ),
                ),
                ("party", models.TextField()),
                ("currency", models.TextField()),
            ],
            options={
                "verbose_name_plural": "entries",
                "indexes": [
                    django.contrib.postgres.indexes.BrinIndex(
                        autosummarize=True, fields=["id"], name="entry_id", pages_per_range=32
                    ),
                    models.Index(fields=["posted_at"], name="entry_time"),
                    models.Index(
                        condition=models.Q(("party", ""), _negated=True),
                        fields=["party", "posted_at"],
                        name="entry_party",
                    ),
                    models.Index(
                        condition=models.Q(("account__in", ["spent", "paid", "free"]), _negated=True),
                        fields=["account", "posted_at"],
                        name="entry_account",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("subledger", "id"), name="entry_history"),
                    models.CheckConstraint(
                        condition=models.Q(("amount", 0), _negated=True), name="entry_moves_something"
                    ),
                ],
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="entry",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="de781406a8a1ec315f18dba33db7b214c072e756",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_af900",
                    table="ledger_entry",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.CreateModel(
            name="JournalBatch",
            fields=[
                (
                    "period",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="batch",
                        serialize=False,
                        to="ledger.period",
                    ),
                ),
                ("exported_at", models.DateTimeField(default=core.clock.now)),
                ("text", models.TextField()),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="period",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="b6f9ef252ecc3daf42ab6fb3a49df0ab27382677",
                    level="STATEMENT",
                    operation="UPDATE OR TRUNCATE",
                    pgid="pgtrigger_append_only_4c957",
                    table="ledger_period",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="period",
            trigger=pgtrigger.compiler.Trigger(
                name="only_the_latest_reopens",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n                    IF EXISTS (SELECT FROM ledger_period WHERE month > OLD.month) THEN\n                        RAISE restrict_violation USING MESSAGE = 'Only the latest closed month can be reopened';\n                    END IF;\n                    RETURN OLD;\n                ",
                    hash="d1ee06d39f940ca3d4943f2c54716f2023876963",
                    operation="DELETE",
                    pgid="pgtrigger_only_the_latest_reopens_bf574",
                    table="ledger_period",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="rollup",
            index=models.Index(fields=["span", "starts_at"], name="rollup_time"),
        ),
        migrations.AddConstraint(
            model_name="rollup",
            constraint=models.UniqueConstraint(
                fields=("span", "party", "starts_at", "account", "currency", "kind"), name="one_rollup"
            ),
        ),
        migrations.AddIndex(
            model_name="unrolled",
            index=models.Index(
                condition=models.Q(("party", ""), _negated=True), fields=["party"], name="unrolled_party"
            ),
        ),
        migrations.AddIndex(
            model_name="adjustment",
            index=models.Index(fields=["created_at"], name="adjustment_time"),
        ),
        migrations.AddConstraint(
            model_name="adjustment",
            constraint=models.UniqueConstraint(fields=("subledger", "reverses"), name="reversed_once"),
        ),
        migrations.AddConstraint(
            model_name="adjustment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("approved_by", models.F("asked_by")), _negated=True),
                    models.Q(("approved_by", ""), _negated=True),
                ),
                name="approved_by_another",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="adjustment",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="9411ccd5df100f5b3503f2474864b505e1786bb3",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_ebebb",
                    table="ledger_adjustment",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="journalbatch",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
                    hash="86236bc2b91779b0f25059ea19e493a201a24d99",
                    level="STATEMENT",
                    operation="UPDATE OR DELETE OR TRUNCATE",
                    pgid="pgtrigger_append_only_1049d",
                    table="ledger_journalbatch",
                    when="BEFORE",
                ),
            ),
        ),
    ]
