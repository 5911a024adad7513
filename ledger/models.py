import pgtrigger
from django.db import models
from django.db.models import Q

from core.records import InSubledger, append_only
from ledger.chart import DEBTS, Code


class Entry(InSubledger):
    """One side of a movement. The entries that share a `posting` number are that posting."""

    posting = models.BigIntegerField()
    amount = models.BigIntegerField(help_text="Positive for a credit, negative for a debit.")
    posted_at = models.DateTimeField()
    cause = models.UUIDField(help_text="The payment, spend or other record that it accounts for.")
    kind = models.TextField()
    account = models.TextField(choices=Code)
    party = models.TextField()
    currency = models.TextField()

    class Meta:
        verbose_name_plural = "entries"
        indexes = [
            models.Index(name="entry_history", fields=["subledger", "id"]),
            models.Index(name="entry_time", fields=["posted_at"]),
        ]
        constraints = [models.CheckConstraint(name="entry_moves_something", condition=~Q(amount=0))]
        triggers = [
            append_only(),
            # Each statement must balance, so no posting can be written in halves or added to unevenly.
            pgtrigger.Trigger(
                name="zero_sum",
                level=pgtrigger.Statement,
                when=pgtrigger.After,
                operation=pgtrigger.Insert,
                referencing=pgtrigger.Referencing(new="added"),
                func="""
                    IF EXISTS (SELECT FROM added GROUP BY subledger, posting, currency HAVING sum(amount) <> 0)
                    THEN
                        RAISE check_violation USING MESSAGE = 'A posting must sum to zero in each currency';
                    END IF;
                    RETURN NULL;
                """,
            ),
        ]

    def __str__(self) -> str:
        return f"Entry {self.pk}"


class Balance(InSubledger):
    """The stored balance of a guarded account."""

    balance = models.BigIntegerField()
    account = models.TextField(choices=Code)
    currency = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_balance", fields=["subledger", "account", "currency"]),
            models.CheckConstraint(
                name="balance_never_crosses_zero",
                condition=Q(account__in=DEBTS, balance__lte=0) | (~Q(account__in=DEBTS) & Q(balance__gte=0)),
            ),
        ]


class Total(models.Model):
    """A sum of entries over all subledgers."""

    starts_at = models.DateTimeField()
    account = models.TextField(choices=Code)
    party = models.TextField()
    currency = models.TextField()
    kind = models.TextField()
    amount = models.DecimalField(max_digits=38, decimal_places=0)

    class Meta:
        abstract = True


class Unrolled(InSubledger, Total):
    """Written with the entries and deleted as it is rolled up, so a late commit is never passed over."""

    class Meta:
        indexes = [models.Index(name="unrolled_party", fields=["party"], condition=~Q(party=""))]


class Rollup(Total):
    class Span(models.TextChoices):
        MONTH = "month"
        DAY = "day"
        HOUR = "hour"

    span = models.TextField(choices=Span)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_rollup", fields=["span", "party", "starts_at", "account", "currency", "kind"]
            )
        ]
        indexes = [models.Index(name="rollup_time", fields=["span", "starts_at"])]
