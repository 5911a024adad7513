"""Stripe accounts as people have them: no extras, a balance that runs out, and either payout schedule."""

from datetime import timedelta

import msgspec
import pytest
from django.conf import settings

from ops.watches import WATCHES
from payments.models import Operation, ProviderEvent, Step
from payments.providers.base import Call
from payments.providers.stripe.reports import RUNS
from payments.reconciliation.models import Break, Feed, Report, Row
from payments.routing import adapter
from tests.payments.signed import from_stripe

ACTIVITY, RECONCILIATION, PAYOUTS = RUNS


@pytest.fixture
def configure(monkeypatch):
    """Leaves out what is not given, as production's defaults do."""

    def configure(**features):
        own = {name: value for name, value in settings.PROVIDERS["stripe"].items() if value is not True}
        monkeypatch.setitem(settings.PROVIDERS, "stripe", own | features)
        adapter.cache_clear()

    yield configure
    adapter.cache_clear()


def account(world, **terms):
    world.sim("accounts", provider="stripe", **terms)


def alarms():
    return [watch.name for watch in WATCHES if watch.alarming and watch.read().count]


def test_a_plain_account_holds_and_captures_with_default_settings(world, configure):
    account(world, plain=True)
    configure()
    payment = world.hold()
    assert (payment["status"], Operation.objects.get().tries) == ("authorized", 1)
    assert world.on(payment, "increments", 100)["code"] == "increment_unavailable"
    assert world.on(payment, "captures", 600, final=False)["code"] == "final_capture_required"
    world.on(payment, "captures", 600, final=True)
    world.advance()
    assert world.payment(payment).pick("captured", "released") == (600, 400)


@pytest.mark.parametrize("token", ["tok_ok", "tok_lost_reply", "tok_lost_request"])
def test_a_feature_that_the_account_lacks_declines_no_hold(world, token):
    account(world, plain=True)
    payment = world.hold(token=token)
    assert payment["status"] == ("authorized" if token == "tok_ok" else "processing")
    world.advance(minutes=5)
    assert world.payment(payment).pick("status", "authorized") == ("authorized", 1000)
    assert Step.objects.filter(type="authorize.feature_missing").count() == 1
    assert alarms() == []


def test_the_intent_that_a_refusal_leaves_behind_is_not_taken_for_the_hold(world):
    account(world, plain=True)
    world.sim("faults", lost_reply_rate=1)
    payment = world.hold()
    world.sim("faults")
    intent = {"id": "pi_left", "amount": 1000, "currency": "eur"}
    intent["metadata"] = {"quittance_operation": str(Operation.objects.get().id)}
    intent["last_payment_error"] = {"code": "payment_intent_invalid_parameter"}
    from_stripe("payment_intent.payment_failed", intent)
    assert world.payment(payment)["status"] == "processing"
    world.set_clock(world.now + timedelta(days=2))
    world.advance()
    assert world.payment(payment)["failure_code"] == "not_sent"


@pytest.mark.parametrize(("before", "after"), [(True, False), (False, True)])
def test_a_hold_in_flight_keeps_its_request_across_a_change_of_setting(world, configure, before, after):
    configure(increments=before, multicapture=before)
    payment = world.hold(token="tok_lost_request")
    assert ("without" in Operation.objects.get().call) != before  # 0.1.0 stored no such field, and asked for both.
    configure(increments=after, multicapture=after)
    world.advance(minutes=1)
    assert Operation.objects.get().payment.multicapture == Operation.objects.get().payment.incremental == before
    assert world.payment(payment)["status"] == "authorized"


@pytest.fixture
def drained(world):
    """The merchant has funds, which automatic payouts have taken to the platform's bank. Returns its payout."""
    account(world, balance=0)
    world.sim("bank-payouts", provider="stripe")
    world.pay(5000)
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 2000, "currency": "EUR"})
    world.advance()
    return Operation.objects.filter(kind="payout")


def test_a_payout_waits_for_funds_and_is_shown_if_that_lasts(world, drained):
    assert drained.values_list("status", "failure_code").get() == ("queued", "balance_insufficient")
    world.advance(minutes=30)
    assert alarms() == []
    world.set_clock(world.now + timedelta(days=1))
    world.advance()
    assert alarms() == ["payouts_waiting_for_funds"]
    account(world, balance=2000)
    world.advance(hours=6)  # Well within the day for which Stripe replays the last refusal.
    assert drained.values_list("status", "failure_code").get() == ("succeeded", "")
    assert (world.moved("acct_ok"), world.funds()[2], alarms()) == ([("payout", 2000)], 3000, [])


def test_a_payout_that_a_later_key_made_is_not_made_again(world, drained):
    backup = drained.get().call
    world.advance(minutes=11)
    account(world, balance=9000)
    world.advance(minutes=11)
    world.set_clock(world.now + timedelta(days=2))
    assert adapter("stripe").send(msgspec.convert(backup, Call)).reference == drained.get().provider_reference
    assert world.moved("acct_ok") == [("payout", 2000)]


def test_a_payout_that_finds_no_funds_in_a_month_goes_back_to_the_merchant(world, drained):
    world.set_clock(world.now + timedelta(days=30))
    world.advance()
    assert drained.values_list("status", "failure_code").get() == ("failed", "balance_insufficient")
    assert world.funds()[2] == 5000


def test_a_currency_that_the_account_cannot_pay_out_is_named(world):
    account(world, currencies=["CHF"])
    world.pay(5000)
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 2000, "currency": "EUR"})
    world.advance()
    assert world.events("payout.failed")[0]["data"]["failure_code"] == "unsupported_currency"
    assert "no EUR balance. It can pay out only CHF" in Step.objects.get(type="payout.failed").detail
    assert world.funds()[2] == 5000


def fetched():
    return sorted(Report.objects.filter(status="imported").values_list("name", flat=True))


def two_days_after_a_payment(world):
    world.pay(5000)
    world.advance()
    world.set_clock(world.now + timedelta(days=2))


@pytest.mark.parametrize("automatic", [True, False])
def test_reports_are_fetched_under_either_payout_schedule(world, automatic):
    if automatic:
        world.sim("bank-payouts", provider="stripe")
    two_days_after_a_payment(world)
    world.run_job("reconcile_providers")
    kinds = sorted(Row.objects.filter(booked=True).values_list("kind", flat=True))
    assert (kinds, Break.objects.count()) == (["bank_payout"] * automatic + ["capture"], 0)
    assert Row.objects.get(kind="capture").batch.startswith("po_") == automatic


@pytest.mark.parametrize("failing", RUNS)
def test_a_failing_report_stops_no_other_and_is_fetched_later(world, failing):
    world.sim("bank-payouts", provider="stripe")
    account(world, failing_reports=[failing])
    two_days_after_a_payment(world)
    with pytest.raises(RuntimeError, match=failing):
        world.run_job("reconcile_providers")
    kinds = sorted(Row.objects.values_list("kind", flat=True))
    assert kinds == ["bank_payout"] * (failing != PAYOUTS) + ["capture"]
    account(world)
    assert world.run_job("reconcile_providers") == 1
    assert (Row.objects.filter(booked=True).count(), Break.objects.count()) == (2, 0)


def test_report_runs_stay_within_the_available_data(world):
    account(world, report_delay_hours=60, reports_from=(world.now - timedelta(hours=1)).isoformat())
    two_days_after_a_payment(world)
    assert (world.run_job("reconcile_providers"), fetched()) == (0, [])
    world.set_clock(world.now + timedelta(days=1))
    assert world.run_job("reconcile_providers") == 1
    assert fetched()[0] == f"{ACTIVITY} 2027-01-04 to 2027-01-04.csv"


def test_one_cursor_for_all_reports_is_read_on(world):
    two_days_after_a_payment(world)
    Feed.objects.create(provider="stripe", cursor="2027-01-05T00:00:00+00:00")
    assert world.run_job("reconcile_providers") == 0
    assert fetched()[0] == f"{ACTIVITY} 2027-01-05 to 2027-01-05.csv"


@pytest.mark.parametrize(
    ("version", "is_read"),
    [("2019-02-19", False), ("2025-09-30.clover", True), ("2027-02-24.endive", True), ("2027-03-31.next", False)],
)
def test_an_event_in_a_version_that_we_may_misread_goes_to_a_person(world, version, is_read):
    payment = world.pay(5000)
    world.advance()
    account(world, api_version=version)
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=700)
    world.sim("payments", provider="stripe", amount=900, token="tok_declined")
    world.advance()
    assert world.payment(payment)["refunded"] == (700 if is_read else 0)
    problems = ProviderEvent.objects.filter(status="unmatched").values_list("problem", flat=True)
    assert [version in problem for problem in problems] == ([] if is_read else [True])
    world.set_clock(world.now + timedelta(days=2))
    world.run_job("reconcile_providers")
    assert world.payment(payment)["refunded"] == 700


def test_an_unreadable_report_is_shown_and_blocks_no_later_one(world):
    account(world, unreadable_reports=[ACTIVITY])
    two_days_after_a_payment(world)
    assert world.run_job("reconcile_providers") == 0
    assert alarms() == ["missing_reports", "unreadable_reports"]
    account(world)
    two_days_after_a_payment(world)
    assert world.run_job("reconcile_providers") == 1
    assert "line 3" in Report.objects.get(status="unreadable").problem.lower()
