from django.db import models
from django.db.models import Q
from django_fsm import FSMField, transition

from core.db.records import Record, due_index
from payments.models.merchants import ProviderName

UNAPPLIED = ["received", "unmatched", "failed"]


class ProviderEvent(Record):
    """A fact from a provider's webhook, stored before the webhook is acknowledged."""

    class Status(models.TextChoices):
        RECEIVED = "received"
        APPLIED = "applied"
        UNMATCHED = "unmatched"
        DISMISSED = "dismissed"
        FAILED = "failed"
        NOT_OURS = "not_ours"

    provider = models.TextField(choices=ProviderName)
    notice = models.JSONField()
    status = FSMField(choices=Status, default=Status.RECEIVED, protected=True)
    problem = models.TextField(default="")
    subject = models.TextField(default="", help_text="If it is not ours, the provider's ID of what it is about.")
    run_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            due_index("provider_event_due", "run_at"),
            models.Index(name="provider_event_time", fields=["created_at"]),
            models.Index(name="provider_event_open", fields=["created_at"], condition=Q(status__in=UNAPPLIED)),
            models.Index(name="provider_event_subject", fields=["subject"], condition=Q(status="not_ours")),
        ]

    @transition(status, "+", Status.APPLIED)
    def finish(self) -> None:
        self.problem, self.run_at = "", None

    @transition(status, [*UNAPPLIED, Status.NOT_OURS], Status.UNMATCHED)
    def keep_unmatched(self, problem: str) -> None:
        self.problem = problem

    @transition(status, [*UNAPPLIED, Status.NOT_OURS], Status.FAILED)
    def keep_failed(self, problem: str) -> None:
        self.problem = problem

    @transition(status, [*UNAPPLIED, Status.NOT_OURS], Status.NOT_OURS)
    def pass_over(self, subject: str) -> None:
        self.problem, self.subject = "", subject

    @transition(status, [Status.UNMATCHED, Status.FAILED], Status.DISMISSED)
    def dismiss(self) -> None:
        self.run_at = None
