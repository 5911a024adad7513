from typing import Any
from uuid import uuid4

from django.apps import apps
from django.conf import settings
from django.db import models
from django.db.models import Q

from core import clock
from core.db.records import append_only


class AccessLoss(models.Model):
    """A user was deactivated, lost a role, or got a new password or authenticator.

    Triggers write these rows: see `sql/access_loss.sql`. A session and a request for approval each keep their user's
    count of them, and are void once it has grown.
    """

    # No constraint, since deleting a user removes their roles, and so writes here.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.DO_NOTHING, db_constraint=False, related_name="+")

    @classmethod
    def count_for(cls, user: Any) -> int:
        return cls.objects.filter(user=user).count()


class StaffAction(models.Model):
    """One line of the audit log. A request for approval stays as it is, and a later line decides it."""

    class Status(models.TextChoices):
        DONE = "done"
        REQUESTED = "requested"

    id = models.UUIDField(primary_key=True, default=uuid4, help_text="A record that the action made has the same ID.")
    created_at = models.DateTimeField(default=clock.now)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, db_index=False, help_text="Empty for the command line."
    )
    access_losses = models.IntegerField(default=0, db_default=0, help_text="The user's count of them at the time.")
    action = models.TextField()
    status = models.TextField(choices=Status, default=Status.DONE)
    effect = models.TextField()
    reason = models.TextField(default="")
    amount = models.BigIntegerField(null=True)
    currency = models.TextField(default="")
    target_model = models.TextField(default="")
    target_id = models.TextField(default="")
    target_version = models.TextField(default="")
    subledger = models.BigIntegerField(null=True, db_index=True)
    inputs = models.JSONField(default=dict)
    decides = models.OneToOneField("self", models.PROTECT, null=True, related_name="decision")

    class Meta:
        indexes = [
            models.Index(name="action_time", fields=["created_at", "id"]),
            models.Index(name="action_user", fields=["user", "created_at"]),
            models.Index(name="action_target", fields=["target_id", "created_at"]),
            models.Index(name="action_requested", fields=["created_at"], condition=Q(status="requested")),
        ]
        triggers = [append_only()]

    def __str__(self) -> str:
        return self.action

    @classmethod
    def waiting(cls) -> models.QuerySet["StaffAction"]:
        return cls.objects.filter(status=cls.Status.REQUESTED, decision=None)

    @classmethod
    def on(cls, target: models.Model) -> models.QuerySet["StaffAction"]:
        return cls.objects.filter(target_model=target._meta.label_lower, target_id=str(target.pk))

    @property
    def target_class(self) -> type[models.Model] | None:
        return apps.get_model(self.target_model) if self.target_model else None
