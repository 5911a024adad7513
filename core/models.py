import base64
import secrets
from typing import Self
from uuid import UUID

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.validators import URLValidator
from django.db import models
from django.db.models import Q

from core import clock
from core.db.records import InSubledger, Record, Sibling, due_index, folded
from core.ids import subledger_number, subledger_of


class Subledger(models.Model):
    """The owner that rows belong to, such as a merchant. It is their lock and, on a cluster, their shard."""

    id = models.BigIntegerField(primary_key=True)
    name = models.TextField()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, kind: str, owner: str) -> Self:
        return cls(id=subledger_number(kind, owner), name=f"{kind}:{owner}")

    @classmethod
    def of(cls, record_id: UUID | str) -> Self:
        """A stored record's subledger is open already, so its number is enough to lock it."""
        return cls(subledger_of(record_id if isinstance(record_id, UUID) else UUID(record_id)), "")


def api_scopes() -> list[tuple[str, str]]:
    return [(scope, scope.title()) for scope in settings.API_SCOPES]


class Client(models.Model):
    """A service that calls the API. Idempotency keys are the client's, so they outlive its API keys."""

    name = models.CharField(max_length=100, unique=True)
    scopes = ArrayField(models.CharField(max_length=20, choices=api_scopes))
    merchant = models.CharField(max_length=128, blank=True, help_text="If set, the only merchant that it sees.")

    # It is the API's `request.user`, and these are what REST framework's classes ask of a user.
    is_authenticated = is_active = True
    is_anonymous = is_staff = is_superuser = False

    def __str__(self) -> str:
        return self.name


class ApiKey(models.Model):
    client = models.ForeignKey(Client, models.PROTECT, related_name="keys")
    hash = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=4, editable=False, help_text="The key's last characters.")
    created_at = models.DateTimeField(default=clock.now, editable=False)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"…{self.hint}"


class Keyed(Record):
    """A row that holds an idempotency key. Its ID is derived from the key."""

    client = models.ForeignKey(Client, models.PROTECT, db_index=False, db_constraint=False)
    key = models.TextField()

    class Meta:
        abstract = True


class Request(Keyed):
    """A key's first outcome. The record that the request made has the same ID."""

    fingerprint = models.BigIntegerField()
    running_until = models.DateTimeField(null=True)
    refusal = models.TextField(default="")
    reply = models.TextField(null=True, help_text="The reply's body, or the refusal's detail, until pruned.")

    class Meta:
        indexes = [
            models.Index(name="request_to_prune", fields=["created_at"], condition=Q(reply__isnull=False)),
            models.Index(folded("key"), name="request_search"),
        ]


class Event(InSubledger):
    """Written with the change that it tells of, and numbered only after that has committed."""

    number = models.BigIntegerField(null=True)
    created_at = models.DateTimeField()
    type = models.TextField()
    merchant = models.TextField(default="")
    data = models.JSONField()

    class Meta:
        indexes = [
            due_index("event_feed", "number"),
            models.Index(name="event_to_number", fields=["id"], condition=Q(number__isnull=True)),
            models.Index(
                name="event_history", fields=["subledger", "id"], condition=~Q(type=settings.EVENT_TYPE_WITHOUT_HISTORY)
            ),
        ]

    def __str__(self) -> str:
        return f"{self.type} {self.pk}"


class EventFeed(models.Model):
    """One row: the last event number given out, and the lock of whoever gives out the next."""

    last_number = models.BigIntegerField(default=0)


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class NotRemoved(models.Manager["Endpoint"]):
    def get_queryset(self) -> models.QuerySet["Endpoint"]:
        return super().get_queryset().filter(removed=False)


class Endpoint(models.Model):
    """Where events are sent. Only staff set the URL, so no client can aim Quittance at a host."""

    url = models.CharField(max_length=500, validators=[URLValidator(["https", "http"])])
    secret = models.CharField(max_length=100, default=new_signing_secret, editable=False)
    old_secret = models.CharField(max_length=100, default="", editable=False)
    old_secret_until = models.DateTimeField(null=True, editable=False)
    type_prefixes = ArrayField(
        models.CharField(max_length=50), default=list, blank=True, help_text="Empty for all events."
    )
    merchant = models.CharField(max_length=128, blank=True, help_text="If set, only this merchant's events.")
    active = models.BooleanField(default=True, help_text="Events wait for up to 30 days while it is not active.")
    busy_until = models.DateTimeField(null=True, editable=False)
    # The row stays, since its deliveries may be too many to delete at once. They are pruned with their events.
    removed = models.BooleanField(default=False, db_default=False, editable=False)

    objects = NotRemoved()

    def __str__(self) -> str:
        return self.url

    def wants(self, event: Event) -> bool:
        is_its_type = event.type.startswith(tuple(self.type_prefixes) or "")
        return is_its_type and self.merchant in ("", event.merchant) and not self.removed


class Delivery(InSubledger):
    endpoint = models.ForeignKey(Endpoint, models.PROTECT, db_index=False)
    event = Sibling(Event, models.CASCADE)
    run_at = models.DateTimeField(null=True)
    delivered_at = models.DateTimeField(null=True)
    attempts = models.JSONField(default=list)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [models.Index(name="delivery_due", fields=["endpoint", "run_at"], condition=Q(run_at__isnull=False))]


class FailedJobItem(models.Model):
    """An item that a job failed on. It stays due, so it is tried again within five minutes."""

    work = models.TextField()
    item = models.TextField()
    error = models.TextField()
    created_at = models.DateTimeField(default=clock.now)
    failed_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="set_aside_once", fields=["work", "item"])]

    def __str__(self) -> str:
        return self.item


class JobRun(models.Model):
    """The latest run of a beat job."""

    name = models.TextField(primary_key=True)
    started_at = models.DateTimeField()
    succeeded_at = models.DateTimeField(null=True)
    rows = models.BigIntegerField(default=0)
    error = models.TextField(default="")

    def __str__(self) -> str:
        return self.name
