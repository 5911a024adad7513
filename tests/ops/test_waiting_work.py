"""Work that waits, or keeps failing, shows on Home, as a tab and as a metric, and has a way out."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.utils.text import slugify
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from console.kit.records import watch_url
from core.models import JobRun
from ledger import services as ledger
from ops.watches import WATCHES
from payments.models import Merchant, Operation, ProviderPause
from payments.reconciliation import imports
from payments.reconciliation.models import Report, UploadPart
from payments.routing import adapter
from tests.console.staff import Staff
from tests.console.test_operations import alarms
from tests.factories import MerchantFactory
from tests.ops.test_monitoring import late_jobs, metrics


@pytest.fixture
def shown(world):
    """Gives a list's count, having checked that Home, its tab and its metric agree on it."""
    staff = Staff("superuser")

    def count(title):
        [watch] = (watch for watch in WATCHES if watch.title == title)
        items = int(metrics(world)["quittance_watch_items", slugify(title).replace("-", "_")])
        home = staff.open("/admin/")
        assert f"{title} {items}" in home
        assert (watch.advice in home) == bool(items)
        assert staff.open(watch_url(watch)).html.partition("<tbody")[2].count("<tr") == items
        return items

    return count


@contextmanager
def providers_set_to(settings, providers):
    before, settings.PROVIDERS = settings.PROVIDERS, providers
    adapter.cache_clear()
    try:
        yield
    finally:
        settings.PROVIDERS = before
        adapter.cache_clear()


@contextmanager
def turning_away(world, settings, status):
    if status == 429:
        world.sim("faults", rate_limited_rate=1)
        yield
        world.sim("faults")
    else:
        wrong_keys = {name: own | {"api_key": "sk_test_revoked"} for name, own in settings.PROVIDERS.items()}
        with providers_set_to(settings, wrong_keys):
            yield


@pytest.mark.parametrize("status", [401, 429])
def test_a_call_that_is_turned_away_shows_within_two_minutes(world, provider, settings, shown, status):
    hold = world.hold()
    world.advance()
    with turning_away(world, settings, status):
        world.on(hold, "captures", 1000)
        world.advance()
        assert alarms() == {}
        world.advance(seconds=90)
        assert shown("Calls turned away") == 1

    world.advance(minutes=2)
    assert (alarms(), world.moved()) == ({}, [("capture", 1000)])


def test_calls_to_a_paused_provider_show_and_so_does_a_forgotten_pause(world, provider, operator, shown):
    hold = world.hold()
    world.advance()
    ProviderPause.objects.create(provider=provider, reason="Their outage")
    world.on(hold, "captures", 1000), world.on(hold, "refunds", 100)
    world.advance(minutes=4)
    assert alarms() == {}

    world.advance(minutes=2)
    assert Operation.objects.get(kind="refund").run_at is None  # It waits behind the capture.
    assert (shown("Unsent calls"), shown("Providers left paused")) == (2, 0)
    world.advance(hours=6)
    assert shown("Providers left paused") == 1

    operator.open(ProviderPause, provider).click("Resume provider").confirm()
    world.advance(minutes=2)
    assert alarms() == {}


@pytest.mark.parametrize(("action", "amount"), [("increments", 500), ("captures", 1000), ("cancel", None)])
def test_a_call_whose_verdict_is_lost_shows_after_an_hour(world, shown, action, amount):
    world.provider = "adyen"
    hold = world.hold()
    world.advance()
    world.sim("faults", webhook_drop_rate=1)
    world.on(hold, action, amount)
    world.advance(minutes=59)
    assert alarms() == {}
    world.advance(minutes=2)
    assert shown("Pending calls") == 1

    world.sim("faults")
    world.advance(hours=2)
    assert alarms() == {}


def test_work_for_a_provider_that_is_no_longer_connected_shows_at_once(world, provider, settings, shown):
    Merchant.objects.update(payout_provider=provider, payout_every_days=7, next_payout_at=world.now + timedelta(days=7))
    world.book()
    hold = world.hold()
    world.advance()
    world.on(hold, "captures", 1000)
    lists = ["Calls with no provider", "Charges with no provider", "Merchants who cannot be paid"]

    with providers_set_to(settings, {name: own for name, own in settings.PROVIDERS.items() if name != provider}):
        assert [shown(title) for title in lists] == [1, 1, 1]

    world.advance()
    assert alarms() == {}


def test_a_call_to_a_provider_that_is_gone_for_good_can_be_resolved(world, provider, settings, finance):
    hold = world.hold()
    world.advance()
    world.on(hold, "captures", 1000)
    [other] = settings.PROVIDERS.keys() - {provider}

    with providers_set_to(settings, {other: settings.PROVIDERS[other]}):
        world.advance(minutes=2)
        assert alarms() == {"calls_with_no_provider": 1}
        capture = Operation.objects.get(kind="capture")
        assert "Done." in finance.open(Operation, capture.pk).click("Resolve outcome").confirm(finding="failed")
        assert alarms() == {}


def test_a_payout_schedule_with_no_account_shows_until_it_is_ended(world, operator, shown):
    MerchantFactory(id="unscheduled", payout_account="")
    MerchantFactory(id="scheduled", payout_account="", payout_every_days=1)
    world.advance(days=2)
    assert shown("Merchants who cannot be paid") == 1

    operator.open(Merchant, "scheduled").click("Edit merchant").confirm(payout_every_days=0)
    assert alarms() == {}


def test_scheduled_payouts_that_keep_failing_show_until_the_account_is_changed(world, provider, shown):
    terms = {"payout_provider": provider, "payout_every_days": 1, "settlement_days": 0}
    MerchantFactory(id="unlucky", payout_account="acct_refused", **terms)
    world.pay(merchant="unlucky")
    world.advance(days=2, hours=1)
    assert (Operation.objects.filter(kind="payout", status="failed").count(), shown("Failing payouts")) == (2, 1)

    Merchant.objects.update(payout_account="acct_ok")
    assert alarms() == {}


@pytest.mark.parametrize(
    ("job", "title"),
    [
        ("settle_payments", "Overdue settlements"),
        ("expire_holds", "Overdue hold expiries"),
        ("expire_lots", "Overdue credit expiries"),
        ("pay_out_merchants", "Overdue payouts"),
        ("review_plans", "Overdue booking reviews"),
    ],
)
def test_the_work_of_a_job_that_does_not_run_shows(world, shown, job, title):
    MerchantFactory(payout_every_days=10)
    world.book(), world.hold()
    world.grant(5, expires_at=(world.now + timedelta(days=1)).isoformat())
    world.idle_jobs += (job,)
    world.sim("faults", webhook_drop_rate=1)  # The provider's own word would end the hold.

    world.advance(days=27)
    assert (shown(title), len(alarms())) == (1, 1)

    world.idle_jobs = world.idle_jobs[:-1]
    world.advance(minutes=2)
    assert alarms() == {}


def test_a_job_that_was_left_paused_shows_until_it_is_resumed(world, operator, shown):
    every = IntervalSchedule.objects.create(every=1, period="minutes")
    job = PeriodicTask.objects.create(name="keep_month_end", task="keep_month_end", interval=every)
    world.run_job("keep_month_end")
    operator.open(PeriodicTask, job.pk).click("Pause job").confirm()
    world.set_clock(world.now + timedelta(hours=5))
    assert alarms() == {}
    world.set_clock(world.now + timedelta(hours=2))
    assert shown("Jobs left paused") == 1

    operator.open(PeriodicTask, job.pk).click("Resume job").confirm()
    assert alarms() == {}


def test_home_names_a_job_that_fails(world, operator, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "roll_up", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            world.run_job("roll_up")
    assert "Background jobs Failing roll_up" in operator.open("/admin/")

    world.run_job("roll_up")
    assert "The money is moving on time" in operator.open("/admin/")


def test_a_job_whose_worker_died_in_its_first_run_is_late(world, operator):
    JobRun.objects.create(name="prune", started_at=world.now)
    assert "prune" not in late_jobs()

    world.set_clock(world.now + timedelta(hours=7))
    assert "prune" in late_jobs()
    assert "Background jobs Failing prune" in operator.open("/admin/")


def test_an_upload_that_is_never_imported_shows_and_can_be_stopped(world, finance, shown, monkeypatch):
    header = b"balance_transaction_id,created_utc,currency,gross,fee,net,reporting_category,source_id\n"
    monkeypatch.setattr(imports, "import_file", lambda *_, **__: 1 / 0)
    report = imports.upload([header], name="monday.csv", source="finance")
    world.advance(minutes=61)
    assert shown("Stuck uploads") == 1

    finance.open(Report, report.pk).click("Stop import").confirm()
    world.advance(minutes=16)
    assert (alarms(), UploadPart.objects.count()) == ({}, 0)
