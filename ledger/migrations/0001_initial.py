import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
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
                            ("clearing", "What the provider holds for us"),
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
                ("span", models.TextField(choices=[("month", "Month"), ("day", "Day"), ("hour", "Hour")])),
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
                            ("clearing", "What the provider holds for us"),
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
                            ("clearing", "What the provider holds for us"),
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
                            ("clearing", "What the provider holds for us"),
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
                    models.Index(fields=["subledger", "id"], name="entry_history"),
                    models.Index(fields=["posted_at"], name="entry_time"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("amount", 0), _negated=True), name="entry_moves_something"
                    )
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
        pgtrigger.migrations.AddTrigger(
            model_name="entry",
            trigger=pgtrigger.compiler.Trigger(
                name="zero_sum",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n                    IF EXISTS (SELECT FROM added GROUP BY subledger, posting, currency HAVING sum(amount) <> 0)\n                    THEN\n                        RAISE check_violation USING MESSAGE = 'A posting must sum to zero in each currency';\n                    END IF;\n                    RETURN NULL;\n                ",
                    hash="59c0066efe1fae8dd8bb4b7a0f97ea30cb2d7720",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_zero_sum_d5e22",
                    referencing="REFERENCING NEW TABLE AS added ",
                    table="ledger_entry",
                    when="AFTER",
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
    ]
