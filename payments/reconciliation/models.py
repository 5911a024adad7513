"""All of these rows lie in their provider's subledger, and are written under its lock."""

from django.conf import settings
from django.contrib.postgres.indexes import BrinIndex, HashIndex
from django.db import models
from django.db.models import Q
from django_fsm import GET_STATE, FSMField, transition

from core import clock
from core.db.records import InSubledger, Record, append_only, due_index
from core.models import Subledger
from payments.models.merchants import ProviderName
from payments.providers.reports.lines import LineKind, Scope

IMPORT_WAIT_SECONDS = 600  # For the provider's subledger, which another import holds for as long as it matches.


def subledger_for(provider: str) -> Subledger:
    return Subledger.named("provider", provider)


class Feed(models.Model):
    """How far a provider's reports are fetched, and how far our own entries are checked against them."""

    provider = models.TextField(primary_key=True, choices=ProviderName)
    cursor = models.TextField(default="")
    checked_until = models.DateTimeField(null=True, help_text="An earlier entry is matched, or has had a break.")

    def __str__(self) -> str:
        return self.provider


class Report(Record):
    """A file. Its ID comes from its bytes, so the same file is the same report."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        IMPORTED = "imported"
        REFUSED = "refused"
        UNREADABLE = "unreadable"  # Fetched from the provider, and waiting for a person.
        MISSING = "missing"  # Stands in for a day's report until that comes.

    provider = models.TextField(choices=ProviderName)
    name = models.TextField()
    source = models.TextField(help_text="Who or what brought it.")
    options = models.JSONField(default=dict)
    status = FSMField(choices=Status, default=Status.WAITING, protected=True)
    percent_done = models.SmallIntegerField(default=0)
    problem = models.TextField(default="")
    run_at = models.DateTimeField(null=True)

    scope = models.TextField(default=Scope.ALL.value, help_text="Payments or payouts, if it holds only those.")
    first_day = models.DateField(null=True)
    last_day = models.DateField(null=True)
    rows = models.BigIntegerField(default=0)
    matched = models.BigIntegerField(default=0)
    left_out = models.BigIntegerField(default=0, help_text="Overdue movements of its days that it does not hold.")
    totals = models.JSONField(default=dict, help_text="Net by currency, without the payouts to our bank.")

    class Meta:
        indexes = [due_index("report_due", "run_at"), models.Index(name="report_time", fields=["created_at"])]

    def __str__(self) -> str:
        return self.name

    @property
    def breaks(self) -> int:
        return self.rows - self.matched + self.left_out

    @transition(status, "*", Status.WAITING)
    def wait(self) -> None:
        self.percent_done, self.problem = 0, ""

    @transition(status, "*", Status.IMPORTED)
    def finish(self) -> None:
        self.percent_done, self.problem, self.run_at = 100, "", None

    @transition(status, [Status.WAITING, Status.UNREADABLE], Status.REFUSED)
    def refuse(self, problem: str) -> None:
        self.problem, self.run_at = problem, None

    @transition(status, "*", Status.UNREADABLE)
    def set_aside(self, problem: str) -> None:
        self.problem, self.run_at = problem, None


class UploadPart(InSubledger):
    """A piece of an uploaded file, kept here until a worker on any machine has imported it."""

    report = models.UUIDField(db_index=True)
    content = models.BinaryField()

    is_written_in_bulk = False


class BreakKind(models.TextChoices):
    OURS_ONLY = "ours_only", "Ours only"
    THEIRS_ONLY = "theirs_only", "Theirs only"
    OTHER_AMOUNT = "other_amount", "Another amount"
    OTHER_CURRENCY = "other_currency", "Another currency"
    DUPLICATE = "duplicate", "Duplicate"
    UNKNOWN_TYPE = "unknown_type", "Unknown type"
    DOES_NOT_ADD_UP = "does_not_add_up", "Does not add up"
    PAYOUT_DIFFERS = "payout_differs", "Payout differs from its rows"
    ARRIVAL_DIFFERS = "arrival_differs", "Another amount arrived"


class Row(InSubledger):
    """A `Line` as it is kept: once, however many reports hold it."""

    report = models.ForeignKey(Report, models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    cause = models.UUIDField(null=True, help_text="The payment or the merchant's payout that it is about.")
    amount = models.BigIntegerField(help_text="As the card paid it.")
    fee = models.BigIntegerField()
    net = models.BigIntegerField()
    line = models.IntegerField()
    copy = models.IntegerField(help_text="Above 1 where its file holds the very same row again.")
    day = models.DateField()
    adds_up = models.BooleanField()
    booked = models.BooleanField()
    fee_passed_on = models.BooleanField(help_text="Its fee was booked already, as the merchant's cost.")
    key = models.TextField(db_collation="C")
    type = models.TextField()
    kind = models.TextField(choices=[(kind.value, kind.replace("_", " ").capitalize()) for kind in LineKind])
    batch = models.TextField(db_collation="C")
    payment_reference = models.TextField()
    reference = models.TextField()
    our_key = models.TextField()
    currency = models.TextField()
    net_currency = models.TextField()
    problem = models.TextField(choices=BreakKind, blank=True)

    class Meta:
        indexes = [
            HashIndex(name="row_key", fields=["key"]),  # Keys are random, and a B-tree costs twice as much to fill.
            models.Index(name="row_batch", fields=["batch"], condition=~Q(batch="")),
            models.Index(name="row_report", fields=["report"]),
            BrinIndex(name="row_day", fields=["day"], autosummarize=True),  # Rows come roughly in this order.
        ]

    def __str__(self) -> str:
        return f"{self.type} {self.reference or self.payment_reference or self.key}"


class Match(InSubledger):
    """Says that an entry in `clearing` is no longer outstanding."""

    entry = models.BigIntegerField(primary_key=True)
    row = models.BigIntegerField(null=True, help_text="Empty where a person settled the entry with no row.")

    class Meta:
        triggers = [append_only()]


class BankPayout(Record):
    """What a provider sent to our bank. One that came back has a second, negative payout."""

    provider = models.TextField(choices=ProviderName)
    row = models.ForeignKey(Row, models.PROTECT, related_name="+", db_constraint=False)
    batch = models.TextField(db_collation="C", db_index=True)
    amount = models.BigIntegerField()
    currency = models.TextField()
    arrived = models.BigIntegerField(null=True)
    confirmed_at = models.DateTimeField(null=True)
    confirmed_by = models.TextField(default="")

    class Meta:
        indexes = [models.Index(name="bank_payout_time", fields=["created_at"])]


class Break(Record):
    Kind = BreakKind

    class Status(models.TextChoices):
        OPEN = "open"
        CLEARED = "cleared", "Closed by itself"
        ADJUSTED = "adjusted"
        WRITTEN_OFF = "written_off"
        DISMISSED = "dismissed"

    provider = models.TextField(choices=ProviderName)
    kind = models.TextField(choices=BreakKind)
    row = models.ForeignKey(Row, models.PROTECT, null=True, related_name="+", db_constraint=False)
    payout = models.ForeignKey(
        BankPayout, models.PROTECT, null=True, related_name="+", db_index=False, db_constraint=False
    )
    entry = models.BigIntegerField(null=True, help_text="Our side of it, in `clearing`.")
    cause = models.UUIDField(null=True)
    amount = models.BigIntegerField(help_text="Their figure less ours, for money that comes to us.")
    currency = models.TextField()
    day = models.DateField(help_text="When the money moved.")

    status = FSMField(choices=Status, default=Status.OPEN, protected=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    reason = models.TextField(default="")
    closed_by = models.TextField(default="")
    closed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="break_time", fields=["created_at", "id"]),
            models.Index(name="break_open", fields=["created_at"], condition=Q(status="open")),
            models.Index(name="break_entry", fields=["entry"], condition=Q(entry__isnull=False)),
            models.Index(name="break_payout", fields=["payout"], condition=Q(payout__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} at {self.get_provider_display()}"

    @transition(status, Status.OPEN, GET_STATE(lambda _, ending, **__: ending, Status.values[1:]))
    def close(self, ending: str, *, reason: str, by: str = "") -> None:
        self.reason, self.closed_by, self.closed_at = reason, by, clock.now()
