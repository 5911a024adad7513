from datetime import time, timedelta
from typing import Any, TypedDict, cast

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import F, Q

from core import clock, fields
from core.db.records import Record, append_only, due_index, folded
from core.db.transaction import Transaction
from core.models import Subledger
from core.refusals import Invalid


class ProviderName(models.TextChoices):
    STRIPE = "stripe"
    ADYEN = "adyen"


def merchant_link(related_name: str = "+") -> Any:
    # No constraint, since checking one would make every payment lock its merchant's row.
    return models.ForeignKey(
        "payments.Merchant", models.PROTECT, related_name=related_name, db_index=False, db_constraint=False
    )


class MerchantTerms(TypedDict):
    fee_bps: int
    fixed_fee: int
    keep_fee_on_refund: bool
    settlement_days: int


class AgreedTerms(models.Model):
    """The merchant's terms when the record was made. A later change of its settings leaves them alone."""

    fee_bps = models.PositiveSmallIntegerField("fee in basis points")
    fixed_fee = models.BigIntegerField()
    keep_fee_on_refund = models.BooleanField()
    settlement_days = models.PositiveSmallIntegerField()

    class Meta:
        abstract = True

    def terms(self) -> MerchantTerms:
        return cast(MerchantTerms, {name: getattr(self, name) for name in MerchantTerms.__annotations__})

    def fee_on(self, amount: int) -> int:
        """Rounds down, in the merchant's favour, and is never more than the amount."""
        return min(amount * self.fee_bps // 10_000 + self.fixed_fee, amount)


class Merchant(models.Model):
    id = models.CharField(primary_key=True, max_length=128)
    name = models.CharField(max_length=1000)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    providers = models.JSONField(
        default=dict, blank=True, help_text='By currency, such as {"EUR": "adyen"}. Others go to Stripe.'
    )
    fee_bps = models.PositiveSmallIntegerField("fee in basis points", default=0)
    fixed_fees = models.JSONField(
        default=dict, blank=True, help_text='Minor units a payment, by currency, such as {"EUR": 25}.'
    )
    keep_fee_on_refund = models.BooleanField(
        default=False, help_text="If set, a refund after settlement returns none of the fee."
    )
    settlement_days = models.PositiveSmallIntegerField(default=2)
    payout_provider = models.CharField(max_length=20, choices=ProviderName, default=ProviderName.STRIPE)
    payout_account = models.CharField(max_length=255, blank=True)
    payout_every_days = models.PositiveSmallIntegerField(default=0, help_text="0 for payouts on request only.")
    next_payout_at = models.DateTimeField(null=True, editable=False)
    charge_window_start = models.TimeField(default=time(9), help_text="In the hotel's time zone.")
    charge_window_end = models.TimeField(default=time(17))
    card_update_hours = models.PositiveSmallIntegerField(
        default=7 * 24, help_text="How long a guest has to bring a new card. Visa asks for seven days."
    )

    class Meta:
        indexes = [
            due_index("merchant_payout_due", "next_payout_at"),
            models.Index(name="merchant_time", fields=["created_at"]),
            models.Index(folded("id"), name="merchant_id_search"),
            models.Index(folded("name"), name="merchant_name_search"),
        ]
        constraints = [
            models.CheckConstraint(name="fee_within_amount", condition=Q(fee_bps__lte=10_000)),
            models.CheckConstraint(
                name="window_ends_after_start", condition=Q(charge_window_start__lt=F("charge_window_end"))
            ),
        ]

    def __str__(self) -> str:
        return self.id

    def save(self, *args: Any, **kwargs: Any) -> None:
        first_payout_at = clock.now() + timedelta(days=self.payout_every_days)
        self.next_payout_at = (
            min(self.next_payout_at or first_payout_at, first_payout_at) if self.payout_every_days else None
        )
        super().save(*args, **kwargs)

    def clean(self) -> None:
        try:
            self.check_settings()
        except Invalid as invalid:
            raise ValidationError({invalid.field: str(invalid)}) from None

    def check_settings(self) -> None:
        """For the API and the console alike."""
        for name, kind in (("providers", ProviderName), ("fixed_fees", fields.AmountOrZero)):
            try:
                by_currency = fields.convert(getattr(self, name) or {}, dict[str, kind], name)  # type: ignore[valid-type]
            except Invalid as invalid:
                raise Invalid(name, str(invalid).partition(": ")[2]) from None
            for currency in by_currency:
                fields.check_currency(currency, name)
            setattr(self, name, by_currency)
        if self.charge_window_end <= self.charge_window_start:
            raise Invalid("charge_window_end", "Expected a time after `charge_window_start`")

    @classmethod
    def named(cls, tx: Transaction, merchant_id: str, field: str = "merchant") -> "Merchant":
        for merchant in tx.settings(cls, id=merchant_id):
            return merchant
        raise Invalid(field, "There is no such merchant")

    @property
    def subledger(self) -> Subledger:
        return Subledger.named("merchant", self.id)

    def terms(self, currency: str) -> MerchantTerms:
        """What a payment or a plan that is made now agrees to."""
        return MerchantTerms(
            fee_bps=self.fee_bps,
            fixed_fee=self.fixed_fees.get(currency, 0),
            keep_fee_on_refund=self.keep_fee_on_refund,
            settlement_days=self.settlement_days,
        )


class Transfer(Record):
    payer = merchant_link()
    payee = merchant_link()
    amount = models.BigIntegerField()
    currency = models.TextField()

    class Meta:
        indexes = [models.Index(name="transfer_time", fields=["created_at"])]
        triggers = [append_only()]


class RiskRule(models.Model):
    class Kind(models.TextChoices):
        AMOUNT_CAP = "amount_cap", "Largest payment in a currency, in minor units"
        VELOCITY = "velocity", "Most payments an hour on one card"
        BLOCKED_CARD = "blocked_card", "Blocked card or customer"

    kind = models.CharField(max_length=20, choices=Kind)
    subject = models.CharField(
        max_length=255,
        blank=True,
        db_index=True,
        help_text="The currency, or the card's token, fingerprint or customer.",
    )
    limit = models.PositiveBigIntegerField(null=True, blank=True)
    merchant = models.ForeignKey(Merchant, models.PROTECT, null=True, blank=True, help_text="Empty for all.")

    class Meta:
        indexes = [models.Index(name="rule_limits", fields=["kind"], condition=~models.Q(kind="blocked_card"))]

    def __str__(self) -> str:
        return self.get_kind_display()

    def clean(self) -> None:
        if self.kind != self.Kind.BLOCKED_CARD and self.limit is None:
            raise ValidationError({"limit": "This kind of rule needs a limit."})
        if (self.kind == self.Kind.VELOCITY) == bool(self.subject):
            raise ValidationError({"subject": "A velocity rule has no subject, and every other rule has one."})
        if self.kind == self.Kind.AMOUNT_CAP:
            self.subject = self.subject.upper()
