from django.db import migrations, models

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [
        ("payments", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="merchant",
            name="keep_fee_on_refund",
            field=models.BooleanField(
                default=False, help_text="If set, a refund after settlement returns none of the fee."
            ),
        ),
        migrations.AddField(
            model_name="operation",
            name="payout_account",
            field=models.TextField(default="", help_text="The merchant's, when the payout was asked for."),
        ),
        migrations.AddField(
            model_name="payment",
            name="abandoned",
            field=models.BooleanField(default=False, help_text="Cancelled while processing, so a success is undone."),
        ),
        migrations.AddField(
            model_name="payment",
            name="fee_bps",
            field=models.PositiveSmallIntegerField(default=0, verbose_name="fee in basis points"),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="payment",
            name="fixed_fee",
            field=models.BigIntegerField(default=0),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="payment",
            name="held_until",
            field=models.DateTimeField(
                help_text="When the provider lets the hold go. Kept after it closes.", null=True
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="keep_fee_on_refund",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="payment",
            name="settlement_days",
            field=models.PositiveSmallIntegerField(default=0),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="providerpause",
            name="after_restore",
            field=models.BooleanField(
                default=False, editable=False, help_text="What seems unsent may have been sent since the backup."
            ),
        ),
        migrations.AlterField(
            model_name="operation",
            name="attention",
            field=models.TextField(
                choices=[
                    ("no_outcome", "The provider has given no outcome. Find it there, and resolve it here."),
                    ("cancel_refused", "The provider refused to cancel this. Find it there, and resolve it here."),
                    ("late_success", "It succeeded after it had failed. The money is booked."),
                    ("refund_owed", "The refund failed, so the customer is still owed this amount."),
                    ("credits_returned", "The refund failed, and the player has the credits back."),
                    ("over_refunded", "A capture failed after it was refunded."),
                ],
                default="",
            ),
        ),
        migrations.AlterField(
            model_name="payment",
            name="expires_at",
            field=models.DateTimeField(help_text="While a hold or an authentication is open, its end.", null=True),
        ),
        install(__file__, "stored_terms.sql"),
    ]
