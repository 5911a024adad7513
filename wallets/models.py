from typing import TypeVar
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django_fsm import GET_STATE, FSMField, transition

from core import clock, fields
from core.db.records import InSubledger, Record, Sibling, due_index, folded
from core.db.transaction import Transaction
from core.ids import derived_id, parse_id, subledger_of
from core.models import Keyed, Subledger
from core.money import MAX_AMOUNT
from core.refusals import Invalid
from ledger.chart import Account, Code
from payments.models.merchants import merchant_link

R = TypeVar("R", bound=Record)


def player_subledger(player: str) -> Subledger:
    return Subledger.named("player", player)


def lot_amounts() -> ArrayField:
    """Pairs of a lot's ID and a number of credits."""
    return ArrayField(ArrayField(models.BigIntegerField(), size=2), default=list)


class Pack(models.Model):
    id = models.CharField(primary_key=True, max_length=128)
    merchant = merchant_link()
    credits = models.PositiveBigIntegerField(validators=[MinValueValidator(1), MaxValueValidator(MAX_AMOUNT)])
    bonus_credits = models.PositiveBigIntegerField(default=0, validators=[MaxValueValidator(MAX_AMOUNT)])
    prices = models.JSONField(help_text='Minor units by currency, such as {"EUR": 499}.')
    on_sale = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.id

    def clean(self) -> None:
        try:
            self.prices = fields.convert(self.prices, dict[str, fields.Amount], "prices")
            for currency in self.prices:
                fields.check_currency(currency, "prices")
        except Invalid as invalid:
            raise ValidationError({"prices": str(invalid)}) from None


class ItemPrice(models.Model):
    """Pushed by the catalogue service. An item with no row here costs what the spend says."""

    item = models.CharField(primary_key=True, max_length=128)
    price = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return self.item


class Wallet(Record):
    player = models.TextField()
    frozen = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_wallet", fields=["subledger"])]
        indexes = [
            models.Index(name="wallet_time", fields=["created_at"]),
            models.Index(name="wallet_frozen", fields=["created_at"], condition=Q(frozen=True)),
            models.Index(folded("player"), name="wallet_search"),
        ]

    def __str__(self) -> str:
        return self.player

    @classmethod
    def of(cls, tx: Transaction, player: str) -> "Wallet | None":
        return next((found for found in tx.filter(cls, player_subledger(player).id) if found.player == player), None)

    @classmethod
    def open(cls, tx: Transaction, player: str) -> "Wallet":
        subledger = player_subledger(player).id
        if not (wallet := cls.of(tx, player)):
            wallet = cls(id=derived_id(subledger, "wallet"), subledger=subledger, player=player)
            tx.save(wallet)
        return wallet

    def account(self, code: Code) -> Account:
        return Account(self.subledger, code)

    def own(self, tx: Transaction, model: type[R], record_id: str) -> R | None:
        parsed = parse_id(record_id)
        return tx.find(model, parsed) if parsed and subledger_of(parsed) == self.subledger else None


class PurchaseStatus(models.TextChoices):
    STARTED = "started"
    CHARGED = "charged"
    CREDITED = "credited"
    REFUND_PENDING = "refund_pending"
    REFUNDED = "refunded"
    CHARGED_BACK = "charged_back"
    FAILED = "failed"


P = PurchaseStatus
AFTER_CREDIT = [P.CREDITED, P.REFUND_PENDING, P.REFUNDED, P.CHARGED_BACK]


class Purchase(Record):
    """Keeps the pack as it was sold."""

    Status = PurchaseStatus

    pack = models.TextField()
    reference = models.TextField(default="", help_text="The client's own.")
    amount = models.BigIntegerField()
    currency = models.TextField()
    credits = models.BigIntegerField()
    bonus_credits = models.BigIntegerField()
    status = FSMField(choices=PurchaseStatus, default=P.STARTED, protected=True)

    class Meta:
        indexes = [
            models.Index(name="purchase_history", fields=["subledger", "created_at"]),
            models.Index(name="purchase_time", fields=["created_at"]),
            models.Index(folded("reference"), name="purchase_search", condition=~Q(reference="")),
        ]

    @property
    def payment_id(self) -> UUID:
        return derived_id(self.subledger, self.id, "payment")

    # A success can still arrive after a failure.
    @transition(status, [P.STARTED, P.FAILED], P.CHARGED)
    def charge(self) -> None:
        pass

    @transition(status, P.CHARGED, P.CREDITED)
    def credit(self) -> None:
        pass

    @transition(status, P.STARTED, P.FAILED)
    def fail(self) -> None:
        pass

    @transition(status, AFTER_CREDIT, GET_STATE(lambda _, status: status, AFTER_CREDIT))
    def move_to(self, status: PurchaseStatus) -> None:
        pass


# A lot that a chargeback has a claim on. Few lots are, so they have an index of their own.
CLAIMED = Q(debt__gt=0) | Q(written_off__gt=0) | ~Q(covered_by=[])


class Lot(InSubledger):
    """Credits that came in together, and are all paid or all free."""

    created_at = models.DateTimeField(default=clock.now)
    origin = models.UUIDField(help_text="The purchase or the grant.")
    paid = models.BooleanField()
    reason = models.TextField(default="")
    credits = models.BigIntegerField()
    remaining = models.BigIntegerField()
    expires_at = models.DateTimeField(null=True)
    # Indexed in place of `remaining`, so that most spends update the row without touching an index.
    has_credits = models.GeneratedField(
        expression=Q(remaining__gt=0), output_field=models.BooleanField(), db_persist=True
    )
    refunded = models.BigIntegerField(default=0, help_text="Set aside for a card refund, or gone with one.")
    debt = models.BigIntegerField(default=0, help_text="Charged back, and not yet covered.")
    written_off = models.BigIntegerField(default=0, help_text="Charged back, and no longer asked of the player.")
    replaced = models.BigIntegerField(default=0, help_text="Spent bonus that paid credits replaced for a card refund.")
    valued = models.BigIntegerField(default=0, help_text="A paid lot's `remaining`, as of its last valuation.")
    covered_by = lot_amounts()  # What was taken for its chargeback: its own credits first, then other lots'.

    class Meta:
        indexes = [
            models.Index(
                name="lot_spend_order",
                fields=["subledger", "paid", "expires_at", "id"],
                condition=Q(has_credits=True),
            ),
            models.Index(
                name="lot_expiry_due",
                fields=["expires_at"],
                condition=Q(has_credits=True, expires_at__isnull=False),
            ),
            models.Index(name="lot_claimed", fields=["subledger"], condition=CLAIMED),
            models.Index(name="lot_valued", fields=["subledger"], condition=Q(valued__gt=0)),
        ]
        constraints = [
            models.CheckConstraint(
                name="lot_within_bounds",
                condition=Q(remaining__gte=0, remaining__lte=F("credits") - F("refunded"), debt__gte=0),
            ),
            models.UniqueConstraint(name="credited_once", fields=["subledger", "origin", "paid"]),
        ]

    @property
    def account(self) -> Account:
        return Account(self.subledger, Code.PAID if self.paid else Code.FREE)

    @property
    def claimed(self) -> int:
        """How many of its credits chargebacks have taken back, or have yet to."""
        return self.debt + self.written_off + sum(credits for _, credits in self.covered_by)

    @property
    def spent(self) -> int:
        """Gone on items or on another lot's debt, and not taken back since."""
        return self.credits - self.remaining - self.refunded - self.claimed

    @property
    def borrowed(self) -> int:
        """How much of its chargeback other lots have covered."""
        return sum(credits for lot_id, credits in self.covered_by if lot_id != self.id)

    def cover(self, lot_id: int, credits: int) -> None:
        self.covered_by.insert(0 if lot_id == self.id else len(self.covered_by), [lot_id, credits])

    def uncover(self, credits: int) -> list[list[int]]:
        """Undoes the latest covers, so that each credit returns to the lot that it was taken from."""
        returned = []
        while credits:
            lot_id, covered = self.covered_by.pop()
            if covered > credits:
                self.covered_by.append([lot_id, covered - credits])
            returned.append([lot_id, min(covered, credits)])
            credits -= min(covered, credits)
        return returned


class Valuation(InSubledger):
    """How far a wallet's spends have been valued in money."""

    last_entry = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_valuation", fields=["subledger"])]


class SpendStatus(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    CONSUMED = "consumed"
    REFUNDED = "refunded"


class Spend(Keyed):
    """Written by `wallet_spend`, in SQL. There are so many that each holds its own key, and has no `Request`."""

    Status = SpendStatus

    price = models.BigIntegerField()
    balance = models.BigIntegerField(help_text="The wallet's, just after.")
    remind_at = models.DateTimeField(null=True, help_text="When its event goes out again for want of a delivery.")
    status = FSMField(choices=SpendStatus, default=SpendStatus.PENDING, protected=True)
    item = models.TextField()
    lots = lot_amounts()

    class Meta:
        indexes = [due_index("spend_undelivered", "remind_at"), models.Index(folded("key"), name="spend_search")]

    @transition(status, SpendStatus.PENDING, SpendStatus.DELIVERED)
    def deliver(self) -> None:
        self.remind_at = None

    @transition(status, [SpendStatus.PENDING, SpendStatus.DELIVERED], SpendStatus.CONSUMED)
    def consume(self) -> None:
        self.remind_at = None

    @transition(status, "+", SpendStatus.REFUNDED)
    def refund(self) -> None:
        self.remind_at = None


class CardRefund(Record):
    """The credits behind a refund to the card. It shares its ID with the provider operation."""

    class Status(models.TextChoices):
        PARKED = "parked"
        REFUNDED = "refunded"
        FAILED = "failed"

    purchase = Sibling(Purchase, models.PROTECT, related_name="refunds")
    amount = models.BigIntegerField()
    lots = lot_amounts()
    status = FSMField(choices=Status, default=Status.PARKED, protected=True)

    class Meta:
        indexes = [models.Index(name="card_refund_time", fields=["created_at"])]

    @property
    def credits(self) -> int:
        return sum(credits for _, credits in self.lots)

    @transition(status, Status.PARKED, Status.REFUNDED)
    def confirm(self) -> None:
        pass

    @transition(status, [Status.PARKED, Status.REFUNDED], Status.FAILED)
    def fail(self) -> None:
        pass
