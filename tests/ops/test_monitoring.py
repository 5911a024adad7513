import re
import shutil
import subprocess
from datetime import timedelta

import pytest
import yaml
from django.conf import settings
from django.test import Client as Browser
from django_celery_beat.models import IntervalSchedule, PeriodicTask
from prometheus_client.parser import text_string_to_metric_families

from core.api.clients import issue_key
from core.jobs import JOBS
from core.models import JobRun
from ops.watches import WATCHES
from payments.models import ProviderPause
from tests.factories import ClientFactory

ALERTS = settings.BASE_DIR / "deploy" / "alerts.yml"
RUNBOOK = settings.BASE_DIR / "docs" / "operations.md"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


@pytest.fixture
def world(world):
    world.idle_jobs = ()
    return world


def late_jobs():
    response = Browser().get("/health/jobs")
    late = response.json().get("jobs", [])
    assert response.status_code == (503 if late else 200)
    return late


def beat(world):
    for job in JOBS.values():
        if job.every <= timedelta(minutes=1):
            world.run_job(job.name)


def scrape(key):
    return Browser().get("/metrics", headers={"Authorization": f"Bearer {key}"})


def metrics(world):
    families = text_string_to_metric_families(scrape(world.key).content.decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_probes_need_no_key_no_tls_and_no_host_name(quiet_world, settings):
    settings.SECURE_SSL_REDIRECT = True
    for path in ("/health/live", "/health/ready"):
        assert Browser().get(path, headers={"Host": "pod-7:8000"}).json() == {"status": "ok"}
    assert Browser().get("/v1/payments").status_code == 301


def test_the_health_check_fails_within_three_minutes_of_beat_stopping(world, operator):
    assert "scan_charges" in late_jobs()  # Beat has never run.
    beat(world)
    world.set_clock(world.now + timedelta(seconds=70))
    assert late_jobs() == []

    world.set_clock(world.now + timedelta(seconds=90))
    assert {"scan_charges", "relay_events", "sweep_operations"} <= set(late_jobs())
    assert "Background jobs Stopped" in operator.open("/admin/")
    beat(world)
    assert late_jobs() == []


def test_charges_that_fall_due_while_beat_is_silent_show_and_are_collected_once(world):
    due_at = max(world.book(booking=f"b{n}", token=f"tok_ok-{n}")["charges"][1]["due_at"] for n in range(4))
    beat(world)
    world.set_clock(world.now.fromisoformat(due_at) + timedelta(hours=6))

    measured = metrics(world)
    assert measured["quittance_job_late", "scan_charges"] == 1
    assert measured["quittance_watch_items", "overdue_charges"] == 4
    assert measured["quittance_watch_oldest_seconds", "overdue_charges"] >= 6 * 3600
    assert measured["quittance_provider_backlog_seconds", "stripe"] == 4 / 1600

    beat(world)
    measured = metrics(world)
    assert (late_jobs(), measured["quittance_watch_items", "overdue_charges"]) == ([], 0)
    assert measured["quittance_job_rows", "scan_charges"] == 4
    assert world.moved() == [("capture", 20_000)] * 8


def test_a_job_is_judged_by_its_own_interval_and_not_while_it_is_paused(world):
    every = IntervalSchedule.objects.create(every=1, period="minutes")
    PeriodicTask.objects.create(name="scan_charges", task="scan_charges", interval=every, enabled=False)
    weekly = IntervalSchedule.objects.create(every=7, period="days")
    PeriodicTask.objects.create(name="expire_holds", task="expire_holds", interval=weekly)
    world.run_job("prune"), world.run_job("expire_holds")
    world.set_clock(world.now + timedelta(hours=29))
    assert not {"scan_charges", "expire_holds", "prune"} & set(late_jobs())
    assert metrics(world)["quittance_job_paused", "scan_charges"] == 1

    world.set_clock(world.now + timedelta(hours=2))
    assert "prune" in late_jobs()


def test_metrics_show_declines_pauses_and_a_failed_audit(world):
    world.pay(), world.pay(), world.pay(token="tok_declined")
    ProviderPause.objects.create(provider="adyen", reason="An outage")
    JobRun.objects.create(name="audit", started_at=world.now, error="A balance is off by 1")

    measured = metrics(world)
    assert [measured[f"quittance_provider_recent_{name}", "stripe"] for name in ("declines", "payments")] == [1, 3]
    assert [measured["quittance_provider_paused", name] for name in ("stripe", "adyen")] == [0, 1]
    assert measured["quittance_job_failed", "audit"] == 1


def test_metrics_are_closed_to_strangers(world):
    keys = ["", issue_key(ClientFactory(scopes=["payments"])), issue_key(ClientFactory(merchant="shop"))]
    assert [scrape(key).status_code for key in keys] == [401, 403, 403]


def test_every_alert_reads_real_metrics_and_has_its_runbook(world):
    beat(world)
    runbook, served = RUNBOOK.read_text(), {name for name, _ in metrics(world)}
    for rule in RULES:
        assert set(re.findall(r"quittance_\w+", rule["expr"])) <= served
        assert rule["annotations"]["runbook"] == f"docs/operations.md#{rule['alert'].lower()}"
        assert f"\n### {rule['alert']}\n" in runbook
    listed = [*JOBS, *served, *(watch.name for watch in WATCHES if watch.alarming)]
    assert [name for name in listed if f"`{name}`" not in runbook] == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_prometheus_raises_the_alerts_from_a_real_scrape(world, tmp_path):
    due_at = world.book()["charges"][1]["due_at"]
    world.advance(world.now.fromisoformat(due_at) - timedelta(minutes=1))
    world.sim("faults", rate_limited_rate=1)
    world.pay()
    world.set_clock(world.now + timedelta(minutes=17))
    samples = [line.split() for line in scrape(world.key).content.decode().splitlines() if not line.startswith("#")]
    expected = {
        "exp_labels": {"severity": "page", "watch": "overdue_charges"},
        "exp_annotations": {"summary": "overdue_charges: 1", "runbook": "docs/operations.md#moneylate"},
    }
    turned_away = {
        "exp_labels": {"severity": "page"},
        "exp_annotations": {
            "summary": "A provider answers 401, 403 or 429 to 1 of our calls.",
            "runbook": "docs/operations.md#callsturnedaway",
        },
    }
    case = {
        "input_series": [{"series": series, "values": f"{value}x20"} for series, value in samples],
        "alert_rule_test": [
            {"eval_time": "1m", "alertname": "MoneyLate", "exp_alerts": [expected]},
            {"eval_time": "1m", "alertname": "CallsTurnedAway", "exp_alerts": [turned_away]},
            {"eval_time": "20m", "alertname": "ItemsNeedAttention", "exp_alerts": []},
        ],
    }
    (tmp_path / "case.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))

    result = subprocess.run(["promtool", "test", "rules", tmp_path / "case.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
