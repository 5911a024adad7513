from datetime import datetime, timedelta
from unittest.mock import patch

import pytest
from django.db import OperationalError
from django_celery_beat.models import PeriodicTask

from config import celery_app
from core.invariants import BrokenInvariant
from core.models import Delivery, Event
from ledger.models import Balance
from ops.beat import Scheduler
from ops.watches import WATCHES
from payments.models import Operation, ProviderEvent, ProviderPause
from payments.webhooks import matching
from tests.core.test_events import receiver
from tests.factories import EndpointFactory


def alarms():
    return {watch.name: watch.read().count for watch in WATCHES if watch.alarming and watch.read().count}


def test_home_shows_a_charge_as_overdue_and_then_as_stuck(world, operator):
    plan = world.book()
    world.advance()
    assert "The money is moving on time" in operator.open("/admin/")

    due_at = datetime.fromisoformat(plan["charges"][1]["due_at"])
    world.advance(due_at - timedelta(minutes=1))
    world.set_clock(due_at + timedelta(minutes=14))
    assert "overdue_charges" not in alarms()
    world.set_clock(due_at + timedelta(minutes=16))
    assert "Overdue charges 1 oldest 16 minutes" in operator.open("/admin/")

    world.sim("faults", outage=True)
    world.advance(minutes=20)
    assert {"stuck_charges": 1, "unknown_outcomes": 1}.items() <= alarms().items()
    assert "overdue_charges" not in alarms()
    world.sim("faults")
    world.advance(minutes=10)
    assert not {"stuck_charges", "unknown_outcomes"} & alarms().keys()


def test_home_charts_volume_failures_and_what_is_coming_due(world, operator):
    world.pay(1000)
    world.advance(days=1)
    world.pay(5800, currency="JPY")
    world.pay(token="tok_declined")
    world.pay(250)
    world.book(check_in=str(world.now.date() + timedelta(days=10)))
    home = operator.open("/admin/")
    for shown in ("212.50 EUR", "5,800 JPY", "next 14 days 200.00 EUR", "Stripe 25% 1 of the latest 4 payments"):
        assert shown in home


def test_home_says_when_the_audit_fails(world, operator):
    world.grant(5)
    world.run_job("audit")
    assert "Last audit Passed" in operator.open("/admin/")
    Balance.objects.update(balance=6)
    with pytest.raises(BrokenInvariant):
        world.run_job("audit")
    assert "1 thing needs a look Last audit Failed" in operator.open("/admin/")
    Balance.objects.update(balance=5)


def test_a_webhook_whose_handler_crashed_is_listed_and_replayed_after_a_dry_run(world, operator, monkeypatch):
    payment = world.pay(4200, "tok_lost_reply")
    with monkeypatch.context() as patch:
        patch.setattr(matching, "apply", lambda *_: 1 / 0)
        world.sim("tick")
        listed = operator.open(ProviderEvent).click("Unapplied webhooks")
        assert "Authorize succeeded Failed" in listed
        assert "would still end as failed" in listed.click("Authorize succeeded").click("Replay webhook")

    dry_run = listed.click("Authorize succeeded").click("Replay webhook")
    assert ("now goes through" in dry_run, world.payment(payment)["status"]) == (True, "processing")
    dry_run.confirm()
    assert (world.funds(), alarms()) == ((0, 4200, 0, 0), {})


def test_a_webhook_about_nothing_of_ours_is_dismissed_and_stays_so(world, operator):
    world.pay(token="tok_lost_reply")
    Operation.objects.all().delete()
    world.audit_at_end = False
    world.sim("tick")
    operator.open(ProviderEvent, ProviderEvent.objects.get().pk).click("Dismiss webhook").confirm()
    world.advance(minutes=5)
    assert (ProviderEvent.objects.get().status, alarms()) == ("dismissed", {})


def test_a_person_ends_an_outcome_that_stays_unknown(world, operator, support):
    world.provider = "adyen"  # It cannot be asked, whereas Stripe's look-up would end this by itself.
    payment = world.pay(token="tok_lost_request")
    world.set_clock(world.now + timedelta(days=8))
    world.advance(minutes=1)
    page = operator.open(Operation, Operation.objects.get().pk)
    assert "Authorization of 10.00 EUR" in page
    assert support.open(page.href("Resolve outcome")).http == 403
    assert "needs the provider's reference" in page.click("Resolve outcome").confirm(finding="succeeded")
    page.click("Resolve outcome").confirm(finding="failed")
    assert (world.payment(payment)["status"], alarms()) == ("declined", {})


def test_a_failed_delivery_shows_its_log_and_is_replayed(world, operator):
    with receiver(status=500) as server:
        EndpointFactory(url=server.url)
        world.grant(5)
        world.advance()
        assert alarms() == {"undelivered_events": 1}
        page = operator.open(Delivery).click("Undelivered events").click("credits.granted")
        assert "HTTP 500" in page

        server.status = 200
        page.click("Replay").confirm()
        world.advance()
        assert alarms() == {}
        operator.open(Event, Event.objects.get().pk).click("Replay").confirm()
        world.advance()
    assert len({headers["webhook-id"] for headers, _ in server.received}) == 1
    assert len(server.received) == 3


def test_a_paused_provider_gets_nothing_until_it_is_resumed(world, operator):
    payment = world.hold()
    operator.open(ProviderPause).click("Pause a provider").confirm(provider="stripe", reason="Their outage")
    world.on(payment, "captures", 1000)
    world.advance(hours=6)
    assert ("Stripe is paused" in operator.open("/admin/"), world.moved()) == (True, [])

    assert "Done." in operator.open(ProviderPause, "stripe").click("Resume provider").confirm()
    world.advance(minutes=2)
    assert world.moved() == [("capture", 1000)]


def test_beat_outlives_a_database_that_goes_down_while_it_reads_the_schedules(world, operator):
    beat = Scheduler(celery_app)
    beat.tick()
    operator.open(PeriodicTask).click("scan_charges").click("Pause job").confirm()
    with patch.object(beat, "all_as_schedule", side_effect=OperationalError):
        assert beat.tick() == 1
    assert "scan_charges" not in beat.schedule


def test_a_jobs_pause_and_its_schedule_outlast_a_restart_of_beat(world, operator):
    def restarted():
        return Scheduler(celery_app).schedule

    assert "scan_charges" in restarted()
    operator.open(PeriodicTask).click("scan_charges").click("Pause job").confirm()
    operator.open(PeriodicTask).click("audit").click("Change schedule").confirm(seconds=3600)
    assert "Paused jobs: scan_charges" in operator.open("/admin/")
    schedule = restarted()
    assert ("scan_charges" in schedule, schedule["audit"].schedule.run_every) == (False, timedelta(hours=1))

    operator.open(PeriodicTask).click("audit").click("Run now").confirm()
    world.work()
    assert "Last audit Passed" in operator.open("/admin/")
