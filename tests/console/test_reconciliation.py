from datetime import timedelta

from django.core.files.uploadedfile import SimpleUploadedFile

from payments.models import Payment
from payments.reconciliation.models import BankPayout, Break, Feed, Report, Row
from tests.console.staff import Staff
from tests.payments.reconciliation.conftest import finance, foreign, one_more  # noqa: F401


def upload(staff, content):
    return staff.open(Report).click("Upload a report").submit(file=SimpleUploadedFile("monday.csv", content))


def test_finance_uploads_a_report_and_follows_it_to_the_bank(world, finance):  # noqa: F811
    world.sim("bank-payouts", provider="stripe")
    payment = world.pay(10_000)
    world.set_clock(world.now + timedelta(days=1))
    ana = Staff("finance")
    assert "Stripe 1 100.00 EUR 100.00 EUR" in ana.open("/admin/reconciliation/clearing/")
    assert f"{payment['id']},100.00,EUR" in ana.open("/admin/reconciliation/clearing/?export=csv").html
    assert "No header was found" in upload(ana, b"name,age")

    page = upload(ana, finance.save(finance.download()).read_bytes())
    assert "0% done" in page
    world.work()
    assert "Rows 2 Matched 2 Breaks 0 Net in EUR 97.10 EUR" in ana.open(page.url)
    assert "In settlement reports" in ana.open(Payment, payment["id"])
    assert [ana.open(Row, row.pk).http for row in Row.objects.all()] == [200, 200]

    page = ana.open(BankPayout, BankPayout.objects.get().pk).click("Confirm arrival").confirm(amount="97.00")
    assert "opens a break of 0.10 EUR" in page
    assert finance.books() == {"bank": 9700, "in_transit": 10, "provider_fees": 290}


def test_a_skipped_report_day_shows_on_home_until_its_report_is_uploaded(world, finance):  # noqa: F811
    world.pay(1000)
    Feed.objects.create(provider="stripe", cursor=(world.now + timedelta(days=1)).isoformat())
    world.advance(days=2)
    ana = Staff("finance")
    assert "Missing reports 1" in ana.open("/admin/")
    assert "No report covers 2027-01-04" in ana.open(Report, Report.objects.get(status="missing").pk)
    upload(ana, finance.save(finance.download()).read_bytes())
    world.work()
    assert "Missing reports 0" in ana.open("/admin/")


def test_a_break_has_an_owner_and_notes_and_a_large_write_off_waits_for_approval(world, finance):  # noqa: F811
    world.pay(1000), world.pay(900_000)
    world.hold(700)
    small, large = finance.download()
    rows = [one_more(small), foreign(large)]
    finance.reconcile(rows)
    ana = Staff("finance")
    page = ana.open(Break, Break.objects.get(kind="other_amount").pk)
    page.click("Assign").confirm(owner=ana.user.pk)
    page.click("Add note").confirm(reason="Asked <b>Stripe</b>")
    finance.reconcile(rows)
    assert "Asked <b>Stripe</b>" in ana.open(page.url)
    assert "Another amount" in ana.open(Break).click("Mine")
    assert "Theirs only" not in ana.open(Break).click("Mine")

    assert "a gain of 1.00 EUR to adjustments" in page.click("Adjust").confirm()
    page = ana.open(Break, Break.objects.get(kind="theirs_only").pk)
    assert "Waiting for approval" in page.click("Write off the break").confirm()
    assert finance.open_breaks() == [("theirs_only", 900_000)]

    world.advance(days=8)
    assert "7.00 EUR" in ana.open(Break).click("Holds that expired uncaptured")


def test_only_finance_acts_and_support_sees_nothing(quiet_world):
    places = [Break, Report, Row, BankPayout, "/admin/reconciliation/clearing/", "/admin/reconciliation/upload/"]
    support, auditor = Staff("support"), Staff("auditor")
    assert [support.open(place).http for place in places] == [403] * 6
    assert [auditor.open(place).http for place in places] == [200] * 5 + [403]


def test_an_unreadable_report_is_listed_until_it_is_dismissed(world):
    staff = Staff("finance")
    world.sim("accounts", provider="stripe", unreadable_reports=["payouts.itemized.3"])
    world.pay()
    world.advance(days=2)
    world.run_job("reconcile_providers")
    page = staff.open(Report).click("Unreadable reports").click("payouts.itemized.3 2027-01-04 to 2027-01-05.csv")
    assert "Nothing was imported." in page
    page.click("Dismiss report").confirm()
    assert "Nothing here" in staff.open(Report).click("Unreadable reports")
