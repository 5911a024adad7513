from django.db import migrations, models

ACCOUNTS = [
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
    ("other_applications", "What other applications moved on the same account"),
    ("bank", "Our bank account"),
    ("write_offs", "Differences and debts written off"),
    ("adjustments", "The other side of manual adjustments"),
    ("transit", "Between two subledgers; always zero in total"),
]
TEXT_FIELDS = [
    ("adjustment", "credit"),
    ("adjustment", "debit"),
    ("balance", "account"),
    ("entry", "account"),
    ("rollup", "account"),
    ("unrolled", "account"),
]


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_guard_every_posting")]

    operations = [
        migrations.AlterField(
            "accountcode",
            "account",
            models.CharField(choices=ACCOUNTS, max_length=30, primary_key=True, serialize=False),
        ),
        *(migrations.AlterField(model, name, models.TextField(choices=ACCOUNTS)) for model, name in TEXT_FIELDS),
    ]
