"""A day's work in Chromium. Any script error, failed asset or request to another host fails the test."""

import re
import shutil

import pytest
from django.db import connection
from django.urls import reverse
from playwright.sync_api import expect, sync_playwright

from console.kit.display import url_of
from console.kit.pages import PAGES
from schedules.models import Plan
from tests.console.staff import PASSWORD, Staff, make_user

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed, so the browser tests did not run")


@pytest.fixture(scope="module")
def browser():
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in this thread.
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        connection.close()


@pytest.fixture
def log_in(browser, world):
    faults, context = [], browser.new_context(base_url=world.site_url, viewport={"width": 1440, "height": 900})
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda sent: sent.url.startswith((world.site_url, "data:")) or faults.append(sent.url))
    context.on("response", lambda got: got.status in (200, 302, 304, 403) or faults.append((got.status, got.url)))

    def log_in(role):
        context.clear_cookies()
        page = context.new_page()
        page.goto("/admin/")
        page.get_by_label("Username").fill(make_user(f"{role}-in-browser", role).username)
        page.locator("[name=password]").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("#standing")).to_be_visible()
        return page

    yield log_in
    context.close()
    assert faults == []


def search(page, text):
    page.get_by_role("searchbox", name="Search", exact=True).fill(text)
    page.keyboard.press("Enter")


def follow(page, label):
    page.locator("#content").get_by_role("link", name=label).first.click()


def confirm(page, effect, button="Confirm"):
    expect(page.locator("#effect")).to_contain_text(effect)
    page.get_by_label("Reason").fill("The customer called")
    page.get_by_role("button", name=button).dblclick()
    expect(page.locator("#action")).to_have_count(0)


def test_a_support_agents_day(log_in, world):
    world.book(token="tok_ok_once", booking="case", check_in="2027-01-07")
    world.advance(days=1, hours=6)
    world.buy(player="Ana")
    world.spend(400, player="Ana")
    world.pay(60_000, reference="order-9")
    page = log_in("support")

    follow(page, "Bookings past due")
    follow(page, "case")
    expect(page.locator("#standing")).to_contain_text("was declined: card expired")
    follow(page, "Extend deadline")
    confirm(page, "until 9 Jan 2027, 00:00 CET")
    expect(page.locator("#timeline").get_by_text("Extend deadline, by support")).to_have_count(1)

    search(page, " ANA ")
    follow(page, "Grant credits")
    page.get_by_label("Credits").fill("50")
    page.get_by_label("Ticket number").fill("T-7")
    page.get_by_label("Reason").fill("Outage")
    page.get_by_role("button", name="Review").click()
    confirm(page, "Grants 50 credits")
    follow(page, re.compile("^pack-"))
    follow(page, "Refund to card")
    confirm(page, "Refunds 6.00 EUR")
    assert world.wallet("Ana").pick("free", "paid") == (50, 0)

    search(page, "order-9")
    follow(page, "Refund")
    confirm(page, "Refunds 600.00 EUR", "Ask for approval")
    follow(page, "Asked for approval")
    expect(page.get_by_role("link", name="Approve", exact=True)).to_have_count(0)
    assert page.goto(page.url.replace("change/", "do/approve/")).status == 403
    assert page.goto("/admin/ledger/entry/").status == 403


def test_a_finance_users_day(log_in, world):
    payment = world.pay(80_000)
    Staff("support").find(payment["id"]).click("Refund").confirm()
    page = log_in("finance")

    follow(page, "Waiting approvals")
    follow(page, "Refund")
    follow(page, "Approve")
    confirm(page, "Refunds 800.00 EUR")
    world.advance()
    assert world.moved() == [("capture", 80_000), ("refund", 80_000)]

    search(page, payment["provider_reference"])
    follow(page, "In the ledger")
    with page.expect_download() as download:
        follow(page, "Export CSV")
    assert "Refund confirmed,Clearing,stripe,,800.00" in download.value.path().read_text()
    assert page.goto("/admin/core/client/").status == 403


def test_each_layout_loads_cleanly(log_in, world):
    """Lists share one template, as records do. `test_every_page` shows that none loads a script of its own."""
    world.book()
    page = log_in("superuser")
    urls = [reverse(f"admin:{own.view.__name__}") for own in PAGES if "<" not in own.route]
    urls = [url for url in urls if url.endswith("/")]  # The others are downloads.
    for url in [*urls, url_of(Plan), url_of(Plan, Plan.objects.get().pk), "/admin/password_change/"]:
        assert page.goto(url).status == 200, url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), url
