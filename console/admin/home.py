from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django_celery_beat.models import PeriodicTask

from console import charts
from console.admin.base import admin_of
from console.display import may_view, span, url_of
from console.pages import page, render
from console.watch import COUNTED_UP_TO, WATCHES, Watch
from core import clock
from core.models import JobRun
from payments.models import Payment, ProviderPause

AUDIT_OVERDUE = timedelta(hours=26)


def _tile(request: HttpRequest, watch: Watch) -> dict[str, object]:
    count, age = watch.read()
    return {
        "title": watch.title,
        "figure": f"{count:,}{'+' * (count == COUNTED_UP_TO)}",
        "note": f"oldest {span(age)}" if age else "",
        "advice": watch.advice,
        "tone": ("bad" if watch.alarming else "wait") if count else "",
        "url": may_view(request.user, watch.model) and watch.url,
    }


def _audit_tile() -> dict[str, object]:
    run = JobRun.objects.filter(name="audit").first()
    tile = {"title": "Last audit", "advice": "It checks the books daily.", "url": f"{url_of(PeriodicTask)}?name=audit"}
    if not run or not (run.error or run.succeeded_at):
        return tile | {"figure": "Not yet", "tone": "wait"}
    age = clock.now() - (run.started_at if run.error or not run.succeeded_at else run.succeeded_at)
    figure = "Failed" if run.error else "Overdue" if age > AUDIT_OVERDUE else "Passed"
    return tile | {"figure": figure, "note": f"{span(age)} ago", "tone": "good" if figure == "Passed" else "bad"}


@page("")
def home(request: HttpRequest) -> HttpResponse:
    health = [_audit_tile(), *(_tile(request, watch) for watch in WATCHES if watch.alarming)]
    work = [_tile(request, watch) for watch in WATCHES if not watch.alarming]
    coming_due, is_cut_short = charts.coming_due()
    return render(
        request,
        "console/home.html",
        title="Home",
        troubles=[tile for tile in health if tile["tone"] == "bad"],
        pauses=ProviderPause.objects.all(),
        paused_jobs=PeriodicTask.objects.filter(enabled=False).values_list("name", flat=True),
        health=health,
        work=[tile for tile in work if tile["tone"] and tile["url"]],
        volume=charts.volume(),
        coming_due=coming_due,
        is_cut_short=is_cut_short,
        failure_rates=charts.failure_rates(),
        latest=admin_of(Payment).table(Payment.objects.order_by("-created_at")[:5], "Latest payments"),
    )
