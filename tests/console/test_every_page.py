"""What holds for every page, whoever adds it. These tests only read, so they share one set of cases."""

import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit.display import url_of
from console.models import StaffAction
from core.models import Client, Endpoint
from ledger.models import Balance, Entry
from payments.models import RiskRule
from tests.console.cases import hard_cases
from tests.console.staff import Staff
from tests.query_plans import read_whole
from tests.world import World

LISTS = admin.site._registry
KEPT_FROM = {
    "support": [Entry, Balance, RiskRule, Client, Endpoint, User],
    "finance": [Client, Endpoint, User],
    "operator": [Entry, Balance, User],
    "auditor": [],
}
# These hold settings, or are emptied as fast as they fill.


@pytest.fixture(scope="module")
def superuser(site_url):
    world, superuser = World(site_url), Staff("superuser")
    hard_cases(world, superuser, "a")
    superuser.queries_at_first = {model: len(queries_of(superuser, url_of(model))) for model in LISTS}
    hard_cases(world, superuser, "b")
    yield superuser
    world.assert_sound()


def queries_of(staff, url):
    with CaptureQueriesContext(connection) as queries:
        assert staff.browser.get(url).status_code == 200, url
    return [query["sql"] for query in queries]


def assets(page):
    return set(re.findall(r'<(?:script|link|img|iframe)\b(?:[^>]*(?:src|href)="([^"]*)")?', page.html))


@pytest.mark.parametrize("role", KEPT_FROM)
def test_a_page_loads_for_the_roles_that_may_see_it_and_no_other(superuser, role):
    staff = Staff(role)
    home = staff.open("/admin/")
    assert home.http == 200
    assert not any(role in LISTS[model].roles for model in KEPT_FROM[role])
    for model, listed in LISTS.items():
        for page in [staff.open(model), *(staff.open(model, row.pk) for row in model.objects.all()[:1])]:
            assert page.http == (200 if role in listed.roles else 403), page
            assert "tok_" not in page.html
            assert assets(page) <= assets(home)  # The browser tests show that Home's are local and run cleanly.


def test_every_form_loads_without_acting_and_is_closed_to_an_auditor(superuser):
    forms = {}
    for model in LISTS:
        states = {getattr(row, "status", ""): row for row in model.objects.all()}
        for page in [superuser.open(model), *(superuser.open(model, row.pk) for row in states.values())]:
            assert page.http == 200, page
            forms |= {slug: url for url, slug in re.findall(r'href="([^"]*/do/([^"]*))"', page.html)}
    written, auditor = (StaffAction.objects.count(), Entry.objects.count()), Staff("auditor", name="reader")
    for url in forms.values():
        assert superuser.open(url).http == 200, url
        if not url.endswith("/reject/"):  # Anyone may withdraw a request of their own.
            assert auditor.browser.post(url, {"reason": "x"}).status_code == 403, url
    assert len(forms) > 25
    assert (StaffAction.objects.count(), Entry.objects.count()) == written


def test_a_list_makes_no_more_queries_for_more_rows(superuser):
    assert {model: len(queries_of(superuser, url_of(model))) for model in LISTS} == superuser.queries_at_first


def test_an_index_serves_every_query_of_every_page(superuser):
    urls = ["/admin/", "/admin/find/?q=nothing"]
    for model, listed in LISTS.items():
        urls += [f"{url_of(model)}?tab={tab.slug}" for tab in listed.all_tabs()]
        urls += [url_of(model, row.pk) for row in model.objects.all()[:1]]
    statements = {
        sql: url for url in urls for sql in queries_of(superuser, url) if sql.lstrip("(").startswith("SELECT")
    }
    unindexed = [
        f"{url} reads all of {table}: {sql[-200:]}" for sql, url in statements.items() for table in read_whole(sql)
    ]
    assert not unindexed, "\n".join(unindexed)
