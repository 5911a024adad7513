"""Pausing a provider or a job, with no deploy."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from console.kit.actions import Action, Effect
from console.kit.display import Badge, Story, span
from console.kit.records import RecordAdmin
from console.roles import OPERATORS
from core.jobs import JOBS
from core.models import FailedJobItem, JobRun
from core.refusals import Refusal, Refused
from ops.beat import SET_BY_STAFF
from ops.health import JobHealth
from payments.models import ProviderPause
from payments.models.merchants import ProviderName


class OperatorAction(Action):
    roles = OPERATORS


class PauseProvider(OperatorAction):
    label = "Pause a provider"
    provider = forms.ChoiceField(choices=[("", ""), *ProviderName.choices])

    def run(self) -> Effect:
        provider = self.cleaned_data["provider"]
        self.target, is_new = ProviderPause.objects.get_or_create(pk=provider, defaults={"reason": self.reason[:200]})
        if not is_new:
            raise Refused(Refusal.ALREADY_RESOLVED, "The provider is paused already.")
        return Effect(f"Sends nothing to {provider.title()}. Its charges wait, and spends and its webhooks go on.")


class ResumeProvider(OperatorAction):
    label = "Resume provider"

    def run(self) -> Effect:
        if self.target.after_restore:
            raise Refused(Refusal.BLOCKED, "After a restore, only the `catch_up` command resumes a provider.")
        ProviderPause.objects.filter(pk=self.target.pk).delete()
        return Effect(f"Sends to {self.target.provider.title()} again, starting with what is most urgent.")


@admin.register(ProviderPause)
class ProviderPauseAdmin(RecordAdmin):
    title, section, icon = "Paused providers", "Operations", "pause_circle"
    columns = ["provider", "reason", "created_at"]
    list_actions = [PauseProvider]
    record_actions = [ResumeProvider]


class PauseJob(OperatorAction):
    label = "Pause job"
    enables = False

    @classmethod
    def offered(cls, target: PeriodicTask) -> bool:
        return target.enabled != cls.enables

    def run(self) -> Effect:
        self.target.enabled = self.enables
        self.target.save()
        return Effect(
            f"Starts {self.target.name} again." if self.enables else f"Stops {self.target.name}. Its work waits."
        )


class ResumeJob(PauseJob):
    label = "Resume job"
    enables = True


class RunJob(OperatorAction):
    label = "Run now"

    def run(self) -> Effect:
        transaction.on_commit(JOBS[self.target.name].enqueue, robust=True)
        return Effect(f"Asks a worker to run {self.target.name} once.")


class Reschedule(OperatorAction):
    label = "Change schedule"
    previews_suggestion = False
    seconds = forms.IntegerField(
        label="Seconds between runs",
        min_value=1,
        max_value=7 * 86_400,
        required=False,
        help_text="Empty for the default.",
    )

    def run(self) -> Effect:
        task, chosen = self.target, self.cleaned_data["seconds"]
        seconds = chosen or int(JOBS[task.name].every.total_seconds())
        every = {"every": seconds, "period": IntervalSchedule.SECONDS}
        task.interval = IntervalSchedule.objects.filter(**every).first() or IntervalSchedule.objects.create(**every)
        task.description = SET_BY_STAFF if chosen else ""
        task.save()
        return Effect(f"Runs {task.name} every {seconds:,} seconds.")


@admin.register(PeriodicTask)
class JobAdmin(RecordAdmin):
    title, section, icon = "Jobs", "Operations", "schedule"
    columns = ["name", "status", "every", "started_at", "succeeded_at", "rows"]
    headings = {"started_at": "Last start", "succeeded_at": "Last success", "rows": "Rows handled"}
    order = "name"
    filters = ["name"]
    record_actions = [RunJob, PauseJob, ResumeJob, Reschedule]

    def visible_to(self, request: HttpRequest) -> Q:
        return Q(name__in=JOBS)

    def with_related(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        run = JobRun.objects.filter(name=OuterRef("name"))
        latest = {name: Subquery(run.values(name)) for name in ("started_at", "succeeded_at", "rows", "error")}
        return rows.select_related("interval").annotate(**latest)

    def show_status(self, row: Any) -> Badge:
        if not row.enabled or row.error:
            return Badge("failed" if row.enabled else "paused")
        run = row.started_at and JobRun(started_at=row.started_at, succeeded_at=row.succeeded_at)
        health = JobHealth(row.name, row.schedule.run_every, run, is_paused=False)
        return Badge("late" if health.is_late else "active")

    def show_every(self, row: PeriodicTask) -> str:
        return span(row.schedule.run_every)

    def story(self, request: HttpRequest, row: Any) -> Story:
        return Story(sentence=row.error and f"Its last run failed: {row.error}")


@admin.register(FailedJobItem)
class FailedJobItemAdmin(RecordAdmin):
    title, section, icon = "Items set aside", "Operations", "report"
    roles = OPERATORS
    columns = ["item", "work", "error", "created_at", "failed_at"]
    headings = {"created_at": "First failure", "failed_at": "Last failure"}
    order = "-failed_at"
