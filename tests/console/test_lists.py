import csv
import io
import re
from uuid import uuid4

from console.kit.display import url_of
from ledger.models import Entry
from payments.models import Payment


def exported(page):
    return list(csv.DictReader(io.StringIO(page.click("Export CSV").html)))


def test_an_export_has_major_units_totals_by_currency_and_no_formula(world, finance):
    world.pay(5800, currency="JPY", reference="=1+1")
    world.pay(5800)
    world.pay(100)
    page = finance.open(Payment)
    assert ("5,800 JPY" in page, "58.00 EUR" in page) == (True, True)
    rows = exported(page)
    assert [(row["Amount"], row["Currency"]) for row in rows] == [
        *[("1.00", "EUR"), ("58.00", "EUR"), ("5800", "JPY")],
        *[("59.00", "EUR"), ("5800", "JPY")],
    ]
    assert (rows[2]["Reference"], rows[3]["ID"]) == ("'=1+1", "Total")


def test_entries_that_share_a_time_each_show_once(world, finance):
    alike = {
        "subledger": 1,
        "posting": 1,
        "posted_at": world.now,
        "cause": uuid4(),
        "account": "bank",
        "currency": "EUR",
    }
    made = Entry.objects.bulk_create(Entry(amount=(-1) ** number, **alike) for number in range(250))
    world.audit_at_end = False
    pages = [finance.open(Entry)]
    while pages[-1].href("Next page"):
        pages.append(pages[-1].click("Next page"))
    shown = [re.findall(r"/ledger/entry/(\d+)/", page.html) for page in pages]
    ids = [str(entry.pk) for entry in reversed(made)]
    assert shown == [ids[:100], ids[100:200], ids[200:]]
    assert [row["ID"] for row in exported(pages[0])] == [*ids, "Total"]


def test_a_bad_address_is_the_callers_fault(world, finance):
    entries, payments = url_of(Entry), url_of(Payment)
    for query in ("after=x", "after=x&after=y", "cause=x", "subledger=x", "posted_at__gte=2027-13-45", "kind=%00"):
        assert finance.open(f"{entries}?{query}").http == 400, query
    assert finance.open(f"{entries}?kind=%00&export=csv").http == 400
    for url in (f"{payments}x/change/", f"{payments}{uuid4()}/change/", f"{entries}x/change/", "/admin/subledger/x/"):
        assert finance.open(url).http == 404, url
