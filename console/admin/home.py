from django.http import HttpRequest, HttpResponse
from django_celery_beat.models import PeriodicTask

from console.admin import charts
from console.kit.display import may_view, span, url_of
from console.kit.pages import page, render
from console.kit.records import admin_of, watch_url
from core import clock
from ops.health import JobHealth, job_health
from ops.metrics import failure_rates
from ops.watches import COUNTED_UP_TO, WATCHES, Watch
from payments.models import Payment, ProviderPause


def _tile(request: HttpRequest, watch: Watch) -> dict[str, object]:
    count, age = watch.read()
    return {
        "title": watch.title,
        "figure": f"{count:,}{'+' * (count == COUNTED_UP_TO)}",
        "note": f"oldest {span(age)}" if age else "",
        "advice": watch.advice,
        "tone": ("bad" if watch.alarming else "wait") if count else "",
        "url": may_view(request.user, watch.model) and watch_url(watch),
    }


def _audit_tile(audit: JobHealth) -> dict[str, object]:
    tile = {"title": "Last audit", "advice": "It checks the books daily.", "url": f"{url_of(PeriodicTask)}?name=audit"}
    if not (audit.run and (audit.run.error or audit.run.succeeded_at)):
        return tile | {"figure": "Not yet", "tone": "wait"}
    figure = "Failed" if audit.run.error else "Overdue" if audit.is_late else "Passed"
    note = f"{span(clock.now() - audit.run.started_at)} ago"
    return tile | {"figure": figure, "note": note, "tone": "good" if figure == "Passed" else "bad"}


def _beat_tile(jobs: dict[str, JobHealth]) -> dict[str, object]:
    tile = {"title": "Background jobs", "advice": "They need beat, a worker and Redis.", "url": url_of(PeriodicTask)}
    if failing := [name for name, job in jobs.items() if job.is_failing and name != "audit"]:
        advice = "Read the error, mend its cause, and run the job again."
        return tile | {"figure": "Failing", "note": ", ".join(failing), "advice": advice, "tone": "bad"}
    job = jobs["relay_events"]  # It runs every few seconds, so it shows whether any job starts.
    if not (job.run and job.run.succeeded_at):
        return tile | {"figure": "Not yet", "tone": "wait"}
    return tile | ({"figure": "Stopped", "tone": "bad"} if job.is_late else {"figure": "Running", "tone": "good"})


@page("")
def home(request: HttpRequest) -> HttpResponse:
    jobs = {job.name: job for job in job_health()}
    health = [_audit_tile(jobs["audit"]), _beat_tile(jobs)]
    health += [_tile(request, watch) for watch in WATCHES if watch.alarming]
    work = [_tile(request, watch) for watch in WATCHES if not watch.alarming]
    coming_due, is_cut_short = charts.coming_due()
    return render(
        request,
        "console/home.html",
        title="Home",
        troubles=[tile for tile in health if tile["tone"] == "bad"],
        pauses=ProviderPause.objects.all(),
        paused_jobs=[name for name, job in jobs.items() if job.is_paused],
        health=[tile for tile in health if tile["tone"]],
        all_clear=[tile for tile in health if not tile["tone"]],
        work=[tile for tile in work if tile["tone"] and tile["url"]],
        volume=charts.volume(),
        coming_due=coming_due,
        is_cut_short=is_cut_short,
        failure_rates=failure_rates(),
        tables=[admin_of(Payment).table(Payment.objects.order_by("-created_at")[:5], "Latest payments")],
    )
