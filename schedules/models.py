from datetime import datetime
from functools import partial
from operator import attrgetter
from zoneinfo import ZoneInfo

from django.db import models
from django.db.models import F, Q
from django_fsm import GET_STATE, FSMField, transition

from core.db.records import Record, Sibling, append_only, due_index, folded
from core.db.transaction import Transaction
from core.models import Subledger
from core.money import display
from payments.models.merchants import AgreedTerms, ProviderName, merchant_link
from payments.routing import Card


class PlanStatus(models.TextChoices):
    PROCESSING = "processing"  # The charge at booking has no outcome yet.
    REQUIRES_ACTION = "requires_action"
    ACTIVE = "active"
    PAST_DUE = "past_due"
    PAID = "paid"
    DECLINED = "declined"
    CANCELLED = "cancelled"


OPENING = [PlanStatus.PROCESSING, PlanStatus.REQUIRES_ACTION]
RUNNING = [PlanStatus.ACTIVE, PlanStatus.PAST_DUE, PlanStatus.PAID]
LIVE = [*OPENING, *RUNNING]
LEFT_OWING = Q(status="past_due", deadline_at=None)  # A charge has failed for good, and the booking stands.


def booking_subledger(booking: str) -> Subledger:
    return Subledger.named("booking", booking)


class Plan(Record, AgreedTerms):
    Status = PlanStatus

    booking = models.TextField()
    number = models.SmallIntegerField(help_text="Counts the booking's plans.")
    merchant = merchant_link("plans")
    currency = models.TextField()
    check_in = models.DateField()
    time_zone = models.TextField()
    policy = models.JSONField(help_text="Pairs of days before check-in and the percent that is not owed.")
    charge_window_start = models.TimeField()
    charge_window_end = models.TimeField()
    card_update_hours = models.PositiveSmallIntegerField()
    provider = models.TextField(choices=ProviderName)
    token = models.TextField()
    customer = models.TextField()

    status = FSMField(choices=PlanStatus, default=PlanStatus.PROCESSING, protected=True)
    version = models.IntegerField(default=0)
    total = models.BigIntegerField()
    paid = models.BigIntegerField(default=0)
    refunded = models.BigIntegerField(default=0, help_text="Counts from the moment that a refund is owed.")
    open = models.BigIntegerField()
    waived = models.BigIntegerField(default=0)
    forgiven = models.BigIntegerField(default=0, help_text="Waived on purpose, not for being too small to charge.")
    disputed = models.BigIntegerField(default=0)
    refund_owed = models.BigIntegerField(default=0, help_text="The part of `refunded` that is not on its way.")
    promised = models.BigIntegerField(default=0, help_text="The least that `refunded` can be, whatever is still open.")
    duplicated = models.BigIntegerField(default=0, help_text="The part of `paid` that paid a charge a second time.")
    refunded_elsewhere = models.BigIntegerField(default=0, help_text="Paid back by the hotel itself, not to a card.")
    deadline_at = models.DateTimeField(null=True, help_text="When it is cancelled for want of a card that pays.")
    review_at = models.DateTimeField(null=True, help_text="Its next reminder or deadline.")
    card_check_at = models.DateTimeField(null=True, help_text="Set while the provider has yet to vouch for its card.")

    prefetched_by = ("token", "customer")

    class Meta:
        indexes = [
            due_index("plan_review_due", "review_at"),
            models.Index(name="plan_time", fields=["created_at"]),
            due_index("plan_card_check_due", "card_check_at"),
            due_index("plan_deadline", "deadline_at"),
            models.Index(name="plan_left_owing", fields=["created_at"], condition=LEFT_OWING),
            models.Index(folded("booking"), name="plan_search"),
            models.Index(name="plan_check_in", fields=["check_in"]),
        ]
        constraints = [
            models.UniqueConstraint(name="plan_number", fields=["subledger", "number"]),
            models.CheckConstraint(
                name="plan_adds_up",
                condition=Q(total=F("paid") - F("refunded") + F("open") + F("waived"), open__gte=0, waived__gte=0),
            ),
        ]

    def __str__(self) -> str:
        return self.booking

    @classmethod
    def latest_for(cls, tx: Transaction, booking: str) -> "Plan | None":
        plans = (plan for plan in tx.filter(cls, booking_subledger(booking).id) if plan.booking == booking)
        return max(plans, key=attrgetter("number"), default=None)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @property
    def card(self) -> Card:
        return Card(self.token, self.customer or None, ProviderName(self.provider))

    @property
    def price(self) -> int:
        """What the guest is to have paid in the end."""
        return max(self.total - self.forgiven, 0)

    @property
    def policy_in_words(self) -> str:
        steps = [f"{percent}% back until {days} days before check-in." for days, percent in self.policy]
        return " ".join(steps) or "No refund on cancellation."

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @property
    def is_opening(self) -> bool:
        return self.status in OPENING

    @transition(status, OPENING, PlanStatus.PROCESSING)
    def await_provider(self) -> None:
        pass

    @transition(status, PlanStatus.PROCESSING, PlanStatus.REQUIRES_ACTION)
    def ask_cardholder(self) -> None:
        pass

    @transition(status, LIVE, GET_STATE(lambda self, is_past_due: self._standing(is_past_due), RUNNING))
    def run(self, is_past_due: bool) -> None:
        pass

    def _standing(self, is_past_due: bool) -> PlanStatus:
        return PlanStatus.PAST_DUE if is_past_due else PlanStatus.ACTIVE if self.open else PlanStatus.PAID

    @transition(status, OPENING, PlanStatus.DECLINED)
    def decline(self) -> None:
        self.forgiven = self.total

    @transition(status, LIVE, PlanStatus.CANCELLED)
    def cancel(self) -> None:
        pass


class ChargeStatus(models.TextChoices):
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


C = ChargeStatus
WAITING = [C.SCHEDULED, C.QUEUED]
UNPAID = [*WAITING, C.FAILED]


class Charge(Record):
    """One part of a plan. Each attempt at it is a payment of its own."""

    Status = ChargeStatus

    plan = Sibling(Plan, models.PROTECT, related_name="charges", db_index=False)
    position = models.SmallIntegerField()
    percent = models.DecimalField(max_digits=24, decimal_places=20)
    days_before_check_in = models.SmallIntegerField(null=True, help_text="Empty for a part that is due at booking.")
    amount = models.BigIntegerField()
    due_at = models.DateTimeField()
    provider = models.TextField(choices=ProviderName)

    status = FSMField(choices=ChargeStatus, default=C.SCHEDULED, protected=True)
    run_at = models.DateTimeField(null=True, help_text="Set only on the plan's next charge.")
    retry_at = models.DateTimeField(null=True)
    attempts = models.SmallIntegerField(default=0)
    declines = models.SmallIntegerField(default=0, help_text="In a row, on the plan's present card.")
    failure_code = models.TextField(default="")
    defaulted = models.BooleanField(default=False, help_text="It has failed for good at least once.")
    extra = models.BooleanField(default=False, help_text="The total rose after full payment, or during the stay.")
    reminded = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(name="charge_due", fields=["provider", "run_at"], condition=Q(run_at__isnull=False)),
            models.Index(name="charge_running", fields=["due_at"], condition=Q(status__in=["queued", "in_progress"])),
            models.Index(name="charge_unpaid", fields=["due_at"], condition=Q(status__in=UNPAID)),
            models.Index(name="charge_subledger", fields=["subledger"]),
            models.Index(name="charge_time", fields=["created_at"]),
        ]

    @property
    def next_attempt_at(self) -> datetime | None:
        return (self.retry_at or self.due_at) if self.status in WAITING else None

    @transition(status, WAITING, C.QUEUED)
    def queue(self) -> None:
        """The scan does this in SQL, for many charges at once."""

    @transition(status, WAITING, C.IN_PROGRESS)
    def start(self) -> None:
        self.run_at = self.retry_at = None

    # A success can still arrive after a failure.
    @transition(status, [C.IN_PROGRESS, *UNPAID, C.CANCELLED], C.SUCCEEDED)
    def succeed(self, amount: int) -> None:
        self.amount, self.failure_code, self.run_at, self.retry_at = amount, "", None, None

    @transition(status, [C.IN_PROGRESS, *UNPAID], C.SCHEDULED)
    def schedule(self, retry_at: datetime | None) -> None:
        self.retry_at, self.run_at = retry_at, None

    @transition(status, [C.IN_PROGRESS, C.SUCCEEDED], C.FAILED)
    def fail(self, code: str) -> None:
        self.failure_code, self.defaulted = code, True

    @transition(status, [C.IN_PROGRESS, *UNPAID], C.CANCELLED)
    def cancel(self) -> None:
        self.run_at = self.retry_at = None


class MonthEnd(models.Model):
    """Two reports' rows as they stood when a month ended, since a charge keeps no history of its own."""

    month = models.DateField(primary_key=True, help_text="Its first day.")
    upcoming = models.JSONField()
    failed = models.JSONField()

    class Meta:
        triggers = [append_only()]


class Change(Record):
    """Something asked of a plan. It waits while a charge is in progress."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPLIED = "applied"
        DROPPED = "dropped"

    plan = Sibling(Plan, models.PROTECT, related_name="changes", db_index=False)
    version = models.IntegerField(help_text="The plan's version when it was asked for.")
    status = FSMField(choices=Status, default=Status.PENDING, protected=True)
    asked_by = models.TextField()
    reason = models.TextField(default="")
    total = models.BigIntegerField(null=True)
    check_in = models.DateField(null=True)
    card = models.JSONField(null=True)
    waive = models.BigIntegerField(null=True)
    refund = models.BigIntegerField(null=True)
    cancel = models.BooleanField(default=False)
    keep = models.BigIntegerField(null=True)
    before = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index(name="change_subledger", fields=["subledger"]),
            models.Index(name="change_time", fields=["created_at"]),
        ]

    def described(self, currency: str) -> str:
        money, before = partial(display, currency=currency), self.before
        parts = []
        if self.total:
            earlier = f" from {money(before['total'])}" if before else ""
            parts.append(f"Total{earlier} to {money(self.total)}")
        if self.check_in:
            earlier = f" from {before['check_in']}" if before else ""
            parts.append(f"Check-in{earlier} to {self.check_in}")
        if self.card:
            parts.append("A new card")
        if self.waive:
            parts.append(f"{money(self.waive)} waived")
        if self.refund:
            parts.append(f"{money(self.refund)} refunded")
        if self.cancel:
            parts.append("Cancelled" + ("" if self.keep is None else f", keeping up to {money(self.keep)}"))
        return ". ".join(parts)

    @transition(status, Status.PENDING, Status.APPLIED)
    def apply(self, plan: Plan) -> None:
        self.before = {"total": plan.total, "check_in": plan.check_in.isoformat(), "provider": plan.provider}

    @transition(status, Status.PENDING, Status.DROPPED)
    def drop(self) -> None:
        pass
