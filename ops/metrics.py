"""Prometheus metrics. Each is read from the database at the scrape, so every web process gives the same answer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from core import clock
from core.api.access import client_of
from core.refusals import Refusal, Refused
from ops.health import job_health
from ops.watches import COUNTED_UP_TO, WATCHES
from payments.models import Payment, ProviderPause
from payments.operations.rate_limits import BACKGROUND_SHARE
from schedules.models import Charge

PAYMENTS_SAMPLED = 2000
Gauges = Iterator[GaugeMetricFamily]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"quittance_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        gauge.add_metric([labelled], value)
    return gauge


def _watches() -> Gauges:
    readings = {watch.name: watch.read() for watch in WATCHES}
    counts = {name: count for name, (count, _) in readings.items()}
    ages = {name: age.total_seconds() for name, (_, age) in readings.items()}
    yield _gauge("watch_items", f"Items on a list that the console watches, up to {COUNTED_UP_TO}.", "watch", counts)
    yield _gauge("watch_oldest_seconds", "The age of the list's oldest item.", "watch", ages)
    alarming = {watch.name: watch.alarming for watch in WATCHES}
    yield _gauge("watch_alarming", "1 if the list should be empty, 0 if it is everyday work.", "watch", alarming)


def _jobs() -> Gauges:
    jobs, now = {health.name: health for health in job_health()}, clock.now()
    runs = {name: health.run for name, health in jobs.items() if health.run}
    ages = {name: (now - run.succeeded_at).total_seconds() for name, run in runs.items() if run.succeeded_at}
    for name, meaning, values in (
        ("late", "1 if it should have succeeded again by now.", {name: job.is_late for name, job in jobs.items()}),
        ("paused", "1 if it is switched off.", {name: job.is_paused for name, job in jobs.items()}),
        ("failed", "1 if its last run failed.", {name: bool(run.error) for name, run in runs.items()}),
        ("success_age_seconds", "The time since it last succeeded.", ages),
        ("rows", "The rows that its last success handled.", {name: run.rows for name, run in runs.items()}),
    ):
        yield _gauge(f"job_{name}", meaning, "name", values)  # Prometheus keeps the label `job` for itself.


def failure_rates() -> dict[str, tuple[int, int]]:
    """By provider, how many of the last day's latest payments were declined or failed, and how many were answered."""
    recent = Payment.objects.filter(created_at__gt=clock.now() - timedelta(days=1)).order_by("-created_at")
    counts = Counter(recent.values_list("provider", "status")[:PAYMENTS_SAMPLED])
    rates = {}
    for provider in settings.PROVIDERS:
        failed = counts[provider, "declined"] + counts[provider, "failed"]
        approved = sum(counts[provider, status] for status in ("authorized", "captured", "cancelled", "expired"))
        rates[provider] = failed, failed + approved
    return rates


def _providers() -> Gauges:
    paused, rates = set(ProviderPause.objects.values_list("provider", flat=True)), failure_rates()
    due = {name: Charge.objects.filter(provider=name, run_at__lte=clock.now()).count() for name in settings.PROVIDERS}
    drain = {name: due[name] / (settings.PROVIDER_CALLS_PER_SECOND[name] * BACKGROUND_SHARE) for name in due}
    for name, meaning, values in (
        ("paused", "1 if nothing is sent to it.", {name: name in paused for name in settings.PROVIDERS}),
        ("recent_payments", "The last day's latest answered payments.", {name: rates[name][1] for name in rates}),
        ("recent_declines", "Those of them that were declined or failed.", {name: rates[name][0] for name in rates}),
        ("backlog_charges", "Charges that are due and not yet queued.", due),
        ("backlog_seconds", "How long they will take at the provider's rate cap.", drain),
    ):
        yield _gauge(f"provider_{name}", meaning, "provider", values)


class FromDatabase(Collector):
    def collect(self) -> Gauges:
        yield from _watches()
        yield from _jobs()
        yield from _providers()


def metrics(request: HttpRequest) -> HttpResponse:
    if not (client := client_of(request)):
        raise Refused(Refusal.UNAUTHENTICATED)
    if "metrics" not in client.scopes or client.merchant:
        raise Refused(Refusal.FORBIDDEN, "This needs the scope `metrics`, and a client that is bound to no merchant.")
    return HttpResponse(generate_latest(FromDatabase()), CONTENT_TYPE_PLAIN_0_0_4)
