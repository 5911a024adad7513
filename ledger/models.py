import pgtrigger
from django.contrib.postgres.indexes import BrinIndex
from django.db import models
from django.db.models import F, Q

from core import clock
from core.db.records import InSubledger, Record, Sibling, append_only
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
            # A migration drops the primary key for this, a thousandth of its size. Only a staff page asks by ID alone.
            BrinIndex(name="entry_id", fields=["id"], pages_per_range=32, autosummarize=True),
            models.Index(name="entry_time", fields=["posted_at"]),
            # For statements. Both leave out a spend's entries, which so pay for neither.
            models.Index(name="entry_party", fields=["party", "posted_at"], condition=~Q(party="")),
            models.Index(
                name="entry_account",
                fields=["account", "posted_at"],
                condition=~Q(account__in=[Code.SPENT, Code.PAID, Code.FREE]),
            ),
        ]
        constraints = [
            models.UniqueConstraint(name="entry_history", fields=["subledger", "id"]),
            models.CheckConstraint(name="entry_moves_something", condition=~Q(amount=0)),
        ]
        triggers = [append_only()]  # `sql/post.sql` adds the one that makes postings sum to zero.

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
        YEAR = "year"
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


class Period(models.Model):
    """A closed month. Nothing is ever posted before the latest one's end."""

    month = models.DateField(primary_key=True, help_text="Its first day.")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(unique=True)
    closed_at = models.DateTimeField(default=clock.now)
    closed_by = models.TextField()
    signed_off = models.JSONField(help_text="What was still open at the close, with its count.")
    balances = models.JSONField(help_text="Each account, currency and balance at its end, for the audit to compare.")

    class Meta:
        # Reopening deletes the row. Once the month is exported, its batch's foreign key forbids that too.
        triggers = [
            append_only(pgtrigger.Update | pgtrigger.Truncate),
            pgtrigger.Trigger(
                name="only_the_latest_reopens",
                when=pgtrigger.Before,
                operation=pgtrigger.Delete,
                func="""
                    IF EXISTS (SELECT FROM ledger_period WHERE month > OLD.month) THEN
                        RAISE restrict_violation USING MESSAGE = 'Only the latest closed month can be reopened';
                    END IF;
                    RETURN OLD;
                """,
            ),
        ]

    def __str__(self) -> str:
        return f"{self.month:%B %Y}"


class AccountCode(models.Model):
    """What the accounting system calls one of our accounts."""

    account = models.CharField(primary_key=True, max_length=30, choices=Code)
    code = models.CharField(max_length=50)

    def __str__(self) -> str:
        return self.account


class JournalBatch(models.Model):
    """A closed month's summary journal, kept as it was first exported."""

    period = models.OneToOneField(Period, models.PROTECT, primary_key=True, related_name="batch")
    exported_at = models.DateTimeField(default=clock.now)
    text = models.TextField()

    class Meta:
        triggers = [append_only()]


class Adjustment(Record):
    """A posting that one person asked for and another approved."""

    dated = models.DateField(help_text="The day that it belongs to, even if that was closed by then.")
    debit = models.TextField(choices=Code)
    debit_party = models.TextField()
    credit = models.TextField(choices=Code)
    credit_party = models.TextField()
    amount = models.BigIntegerField()
    currency = models.TextField()
    reason = models.TextField()
    asked_by = models.TextField()
    approved_by = models.TextField()
    reverses = Sibling("self", models.PROTECT, null=True, related_name="reversals", db_index=False)

    class Meta:
        indexes = [models.Index(name="adjustment_time", fields=["created_at"])]
        constraints = [
            models.UniqueConstraint(name="reversed_once", fields=["subledger", "reverses"]),
            models.CheckConstraint(
                name="approved_by_another", condition=~Q(approved_by=F("asked_by")) & ~Q(approved_by="")
            ),
        ]
        triggers = [append_only()]
