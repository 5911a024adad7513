"""Adyen reports the merchants' payouts apart from the payments."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.core.management import CommandError

from ops import restore
from payments.models import Merchant, ProviderEvent, ProviderPause
from payments.providers.adyen import AdyenProvider
from payments.reconciliation import imports, outstanding
from payments.reconciliation.models import BankPayout, Report
from sandbox.simulator.tokens import OWN_INSTRUMENT
from tests.payments.providers.rig import listening
from tests.payments.signed import deliver

ACCOUNTING = "adyen/accounting"


@pytest.fixture
def paid_out(world, finance):
    """A payment of 50.00 and, on the same day, a payout of 10.00 from an earlier one."""
    world.provider, world.idle_jobs = "adyen", ("audit", "reconcile_providers")
    world.pay(5000)
    world.advance(days=3)
    world.pay(5000)
    finance.pay_out(1000)
    world.advance()


def our_row(finance):
    rows = finance.download(ACCOUNTING)
    return next(row for row in rows if (row["Status"], row["Balance (PC)"]) == ("booked", "-10.00"))


def missing():
    return list(Report.objects.filter(status="missing").order_by("name").values_list("name", flat=True))


@pytest.mark.parametrize("names", [("adyen", ACCOUNTING), (ACCOUNTING, "adyen")])
def test_each_report_answers_for_its_own_movements_and_no_money_counts_twice(world, finance, paid_out, names):
    world.set_clock(world.now + timedelta(days=30))
    expected = {
        "adyen": {"rows": 2, "matched": 2, "breaks": 0, "totals": {"EUR": 9800}},
        ACCOUNTING: {"rows": 1, "matched": 1, "breaks": 0, "totals": {"EUR": -1000}},
    }
    for name in names * 2:
        assert (finance.reconcile(finance.download(name)), finance.open_breaks()) == (expected[name], [])
    assert finance.books() == {"provider_balance": 8800, "provider_fees": 200}


def test_a_payout_that_no_report_holds_is_missed(world, finance, paid_out):
    day = world.now.date()
    world.set_clock(world.now + timedelta(days=30))
    finance.reconcile()
    outstanding.note_missing_reports("adyen")
    assert missing() == [f"No report covers the payouts of {day}"]
    assert outstanding.flag_overdue("adyen", world.now.date()) == 1
    assert finance.counts() == (2, 2, 0)
    finance.reconcile(finance.download(ACCOUNTING))
    assert (missing(), finance.open_breaks()) == ([], [])


def test_its_webhook_brings_it_and_it_hides_no_missing_settlement_report(world, finance, paid_out):
    day = world.now.date()
    world.advance(days=2)
    world.work()
    assert list(Report.objects.values_list("source", "rows", "matched")) == [("the provider's webhook", 1, 1)]
    assert outstanding.unreported_days("adyen") == [day - timedelta(days=3), day]


def test_the_hourly_job_makes_up_for_a_lost_webhook(world, finance, paid_out):
    world.set_clock(world.now + timedelta(days=1))
    assert [imports.import_ready_reports("adyen") for _ in range(2)] == [3, 0]
    assert not outstanding.open_items("adyen").exists()


def test_the_url_in_the_webhook_is_not_followed(world, finance, paid_out):
    name = f"balanceplatform_accounting_report_{world.now:%Y_%m_%d}.csv"
    world.set_clock(world.now + timedelta(days=1))
    with listening() as elsewhere:  # It would answer a download with an error.
        report = {"fileName": name, "reportType": name[:-15], "downloadUrl": f"{elsewhere.url}/{name}"}
        event = {"type": "balancePlatform.report.created", "timestamp": world.now.isoformat(), "data": report}
        assert deliver("adyen", event).status_code == 200
        world.work()
    assert list(Report.objects.values_list("name", "matched")) == [(name, 1)]
    assert set(ProviderEvent.objects.values_list("status", flat=True)) == {"applied"}


def test_a_payout_to_our_own_instrument_is_no_sweep(world, finance, paid_out):
    Merchant.objects.update(payout_account=OWN_INSTRUMENT)
    finance.pay_out(700)
    world.advance()
    assert (finance.counts(finance.download(ACCOUNTING)), BankPayout.objects.count()) == ((2, 2, 0), 0)
    assert finance.books()["provider_balance"] == -1700


@pytest.mark.parametrize(
    ("category", "word", "amount", "books", "breaks"),
    [
        ("bank", "bankTransfer", "-3.00", {"in_transit": 300, "provider_balance": -300}, []),
        ("topUp", "capture", "3.00", {"in_transit": -300, "provider_balance": 300}, []),
        ("internal", "invoiceDeduction", "-3.00", {"provider_fees": 300, "provider_balance": -300}, []),
        ("internal", "reserveAdjustment", "-3.00", {}, []),
        ("internal", "internalTransfer", "-3.00", {}, [("theirs_only", -300)]),
        ("internal", "manualCorrection", "3.00", {}, [("unknown_type", 300)]),
    ],
)
def test_what_else_moves_our_balance(finance, paid_out, category, word, amount, books, breaks):
    changes = {"Category": category, "Type": word, "Balance (PC)": amount, "Transfer Id": "T1", "Reference": "SWPC1"}
    finance.reconcile([our_row(finance) | changes])
    assert (finance.books(), finance.open_breaks()) == ({"clearing": 9000, **books}, breaks)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"Balance (PC)": ""}, "Line 2: an amount is missing"),
        ({"Transfer Id": ""}, "Line 2: the transfer's ID is missing"),
        ({"BalanceAccount": ""}, "Line 2: '' is not a balance account"),
    ],
)
def test_a_row_that_cannot_be_read_refuses_the_file(finance, paid_out, change, words):
    with pytest.raises(CommandError, match=words):
        finance.reconcile([our_row(finance) | change])


def test_it_needs_to_know_our_account(finance, paid_out, monkeypatch):
    monkeypatch.setitem(settings.PROVIDERS["adyen"], "balance_account", "")
    with pytest.raises(CommandError, match="Set ADYEN_BALANCE_ACCOUNT"):
        finance.reconcile([our_row(finance)])


def test_these_reports_alone_do_not_end_the_pause_after_a_restore(world, paid_out, monkeypatch):
    payouts_only = AdyenProvider(**settings.PROVIDERS["adyen"] | {"reports_url": ""})
    pause = ProviderPause.objects.create(provider="adyen", after_restore=True)
    world.set_clock(world.now + timedelta(days=10))
    with monkeypatch.context() as patch:
        patch.setattr(imports, "adapter", lambda _: payouts_only)
        assert restore.catch_up(pause, is_complete=False).waits_for.startswith("its reports up to")
    assert restore.catch_up(pause, is_complete=False).waits_for == ""
