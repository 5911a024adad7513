import re
from datetime import UTC, datetime

import pytest

from console.models import StaffAction
from ledger.models import Adjustment, Entry, Period
from ledger.reporting import REPORTS
from tests.console.staff import Staff
from tests.factories import MerchantFactory
from tests.ledger.test_reports import book

GOODWILL = {"debit": "adjustments", "credit": "available", "credit_party": "shop", "amount": "12.50", "currency": "eur"}


@pytest.fixture
def ann(world):
    return Staff("finance", name="ann")


@pytest.fixture
def bob(world):
    return Staff("finance", name="bob")


def approve(staff):
    return staff.open(f"/admin/console/staffaction/{StaffAction.waiting().get().pk}/do/approve/").confirm()


def follow(page, report):
    return page.staff.open(
        "/admin/reports/" + re.search(rf'href="({report}\?[^"]*)"', page.html)[1].replace("&amp;", "&")
    )


def test_every_report_opens_for_bookkeepers_and_for_nobody_else(world, ann):
    MerchantFactory(id="<b>bold")
    world.pay(merchant="<b>bold"), world.book(), world.buy()
    support, auditor = Staff("support"), Staff("auditor")

    for name in ["", *REPORTS, "journal.beancount"]:
        page = auditor.open(f"/admin/reports/{name}")
        assert (page.http, support.open(page.url).http) == (200, 403), name
        assert "<b>bold" not in page.html or name == "journal.beancount"
    assert "as_of: Expected a day" in ann.open("/admin/reports/trial-balance?as_of=soon")
    assert "month_end: Expected a month such as" in ann.open("/admin/reports/failed-charges?month_end=March")
    assert ann.open("/admin/reports/entries?cursor=1").http == 400
    assert auditor.open("/admin/ledger/period/do/close-a-month/").http == 403


def test_a_figure_leads_to_its_entries_and_an_export_is_logged(world, ann):
    payment = world.pay(5800, currency="JPY")

    statement = follow(ann.open("/admin/reports/trial-balance"), "account-statement")
    assert "-5,800 JPY" in statement
    assert f"/admin/find/?q={payment['id']}" in statement.html
    assert ",JPY,-5800,-5800" in statement.click("Export CSV").html
    assert StaffAction.objects.get().inputs == {"account": "clearing", "currency": "JPY"}


def test_paging_shows_each_entry_once_when_all_share_one_time(world, ann):
    book(world, *range(1, 126))
    pages = [ann.open("/admin/reports/entries")]
    while pages[-1].href("Next page"):
        pages.append(pages[-1].click("Next page"))

    shown = [int(entry) for page in pages for entry in re.findall(r"</time></td><td>([0-9]+)<", page.html)]
    assert (len(pages), shown) == (3, sorted(Entry.objects.values_list("id", flat=True)))


def test_an_adjustment_and_its_reversal_each_wait_for_a_second_person(world, ann, bob):
    assert "Waiting for approval" in ann.open(Adjustment).click("Post an adjustment").confirm(**GOODWILL)
    assert "Nobody approves their own" in approve(ann)
    assert not Entry.objects.exists()
    approve(bob)
    adjustment = Adjustment.objects.get()
    assert (world.funds()[2], adjustment.asked_by, adjustment.approved_by) == (1250, "ann", "bob")

    bob.open(Adjustment, adjustment.pk).click("Reverse").confirm()
    assert world.funds()[2] == 1250
    approve(ann)
    reversal = Adjustment.objects.get(reverses=adjustment)
    page = ann.open(Adjustment, adjustment.pk)
    assert (world.funds()[2], page.href("Reverse"), reversal.reason) == (0, None, "The customer asked")
    assert page.click("Open the reversal").click("Open the adjustment").url == page.url


def test_a_month_is_signed_off_closed_and_exported(world, ann):
    world.buy(prices={"EUR": 999}), world.spend(400)
    ann.open(Adjustment).click("Post an adjustment").confirm(**GOODWILL)
    assert "January 2027 has not ended" in ann.open(Period).click("Close a month")
    world.set_clock(datetime(2027, 2, 2, tzinfo=UTC))
    ann.browser.force_login(ann.user, "django.contrib.auth.backends.ModelBackend")

    review = ann.open(Period).click("Close a month")
    assert "waiting approvals: 1" in review
    assert not Period.objects.exists()
    month = review.confirm().click("January 2027")
    assert "Waiting approvals 1" in month
    ann.open(Period).click("Set account codes").confirm(bank="1200")
    assert "no code yet: clearing, credit_revenue" in month.click("Summary journal")

    codes = {account: f"c-{account}" for account in Entry.objects.values_list("account", flat=True)}
    ann.open(Period).click("Set account codes").confirm(**codes)
    assert "2027-01-04,c-credit_revenue,credit_revenue,EUR,0.00,3.99" in month.click("Summary journal").html
    assert "balance Income:CreditRevenue  -3.99 ~ 0 EUR" in month.click("Beancount").html


def test_a_month_reopens_with_a_second_person_until_its_journal_is_exported(world, ann, bob):
    world.pay()
    world.set_clock(datetime(2027, 2, 2, tzinfo=UTC))
    ann.open(Period).click("Close a month").confirm().click("January 2027").click("Reopen").confirm()
    assert Period.objects.exists()
    approve(bob)
    ann.open(Adjustment).click("Post an adjustment").confirm(**GOODWILL, dated="2027-01-31")
    approve(bob)
    month = ann.open(Period).click("Close a month").confirm().click("January 2027")
    month.click("Reopen").confirm()

    assert "2027-01-31,Equity:Adjustments,adjustments,EUR,12.50,0.00" in month.click("Summary journal").html
    assert "only until its journal is exported" in approve(bob)


def test_a_players_debt_is_written_off_only_as_approved(world, ann, bob):
    purchase = world.buy()
    world.spend(700)
    world.dispute(purchase["payment"], 1000)
    assert not Staff("support").find("p1").href("Write off the debt")
    ann.find("p1").click("Write off the debt").confirm()
    world.grant(100)
    assert "has changed since the request" in approve(bob)

    ann.open(StaffAction, StaffAction.waiting().get().pk).click("Reject").confirm()
    assert "Writes off the 600 credits" in ann.find("p1").click("Write off the debt").confirm()
    approve(bob)
    assert world.wallet().pick("debt", "blocked") == (0, False)
