import uuid
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from beancount import loader
from beancount.core.data import Transaction
from beancount.scripts import check as bean_check
from click.testing import CliRunner

from core.api.clients import issue_key
from core.refusals import Refused
from ledger import journal
from ledger.chart import Account, Code
from ledger.close import close_month
from ledger.models import AccountCode, Entry
from ledger.reporting import REPORTS, Between
from ledger.services import Move, Posting, roll_up
from tests.factories import ClientFactory, MerchantFactory
from tests.transactions import book_all

JANUARY = date(2027, 1, 1)


def book(world, *amounts, debit=Code.BANK, party=""):
    moves = (Move(Account(1, debit, party), Account(1, Code.ADJUSTMENTS), amount) for amount in amounts)
    book_all([Posting("test", uuid.uuid4(), "EUR", [move]) for move in moves], world.now)


def assert_figures_lead_to_entries(world, path):
    rows = [row for row in world.all_pages(path) if row["links"]]
    assert rows
    for row in rows:
        for column, url in row["links"].items():
            lines = world.all_pages(url)
            assert lines[-1]["balance"] == (-row[column] if column == "debit" else row[column]), url


@pytest.fixture
def busy_month(world):
    """January has payments in three currencies, a plan and a wallet. It is now February, which has some too."""
    MerchantFactory(id='Ö "x\\', fee_bps=250)
    payment = world.pay(5800)
    world.pay(5800, currency="JPY"), world.pay(5800, currency="KWD", merchant='Ö "x\\')
    world.hold(300), world.book(check_in="2027-04-10"), world.buy(), world.spend(400)
    world.on(payment, "refunds", 800)
    world.advance(days=3)
    world.set_clock(datetime(2027, 2, 2, tzinfo=UTC))
    world.pay(70), world.spend(100)
    return world


def test_the_trial_balance_balances_in_each_currency_and_leads_to_its_entries(busy_month):
    rows = busy_month.all_pages("reports/trial-balance?as_of=2027-01-31&limit=4")

    sums = {row["currency"]: (row["debit"], row["credit"]) for row in rows if row["account"] == "total"}
    assert sums == {"EUR": (27_300, 27_300), "JPY": (5800, 5800), "KWD": (5800, 5800), "credits": (1000, 1000)}
    assert_figures_lead_to_entries(busy_month, "reports/trial-balance?as_of=2027-01-31")
    assert_figures_lead_to_entries(busy_month, "reports/wallet-liability?from=2027-02-01")
    assert_figures_lead_to_entries(busy_month, "reports/merchant-balances?from=2027-02-01")


def test_a_day_ends_at_midnight_in_the_books_time_zone(world, settings):
    world.set_clock(datetime(2027, 3, 31, 22, 30, tzinfo=UTC))
    book(world, 5)
    assert world.get("reports/trial-balance?as_of=2027-03-31")["results"]
    settings.BOOKS_TIME_ZONE = "Europe/Berlin"
    assert not world.get("reports/trial-balance?as_of=2027-03-31")["results"]
    assert not world.get("reports/trial-balance?as_of=2027-04-01T00:29")["results"]
    assert world.get("reports/trial-balance?as_of=2027-03-31T22:31:00Z")["results"]


def test_a_statement_brings_its_balance_forward_over_years(world):
    for year, amount in ((2027, 1), (2028, 10), (2029, 100)):
        world.set_clock(world.now.replace(year=year))
        book(world, amount, amount)
        roll_up()

    rows = world.all_pages("reports/account-statement?account=adjustments&currency=EUR&from=2028-01-04&limit=3")
    assert [row["balance"] for row in rows] == [12, 22, 122, 222]


def test_an_export_shows_each_currency_with_its_own_exponent(world):
    world.pay(5800), world.pay(5800, currency="JPY")

    entries = world.download("reports/entries.csv?account=clearing")
    assert [(row["amount"], row["currency"]) for row in entries] == [("-58.00", "EUR"), ("-5800", "JPY")]
    sums = [row for row in world.download("reports/trial-balance.csv") if row["account"] == "total"]
    assert [(row["debit"], row["currency"]) for row in sums] == [("58.00", "EUR"), ("5800", "JPY")]


def test_entries_that_share_one_time_each_appear_once_in_pages_and_in_the_export(world):
    book(world, *range(1, 126))
    assert (Entry.objects.count(), Entry.objects.values("posted_at").distinct().count()) == (250, 1)

    ids = sorted(Entry.objects.values_list("id", flat=True))
    assert [row["id"] for row in world.all_pages("reports/entries?limit=100")] == ids
    assert [int(row["id"]) for row in world.download("reports/entries.csv")] == ids


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("trial-balance?as_of=yesterday", "as_of"),
        ("trial-balance.csv?as_of=9999-12-31", "as_of"),
        ("trial-balance?currency=eur", "currency"),
        ("trial-balance?colour=red", "colour"),
        ("entries.csv?from=2027-02-02&to=2027-02-01", "to"),
        ("entries?cursor=1", "cursor"),
        ("entries?party=%00", "party"),
        ("account-statement?account=bank", "currency"),
        ("account-statement.csv?account=cash&currency=EUR", "account"),
        ("merchant-statement.csv?merchant=nobody&currency=EUR", "merchant"),
        ("merchant-balances.csv?merchant=nobody", "merchant"),
    ],
)
def test_a_bad_query_is_refused_by_name(quiet_world, path, field):
    assert quiet_world.get(f"reports/{path}").pick("status", "field") == (400, field)


def test_a_merchants_client_sees_only_its_own_statement(world):
    MerchantFactory(id="other")
    world.pay(100), world.pay(7, merchant="other")
    key = issue_key(ClientFactory(merchant="shop"))

    [row] = world.get("reports/merchant-balances", api_key=key)["results"]
    assert [line["amount"] for line in world.get(row["links"]["closing"], api_key=key)["results"]] == [100]
    assert [row["merchant"] for row in world.download("reports/merchant-balances.csv", key)] == ["shop"]
    queries = dict.fromkeys(REPORTS, "") | {
        "account-statement": "account=pending&currency=EUR",
        "merchant-balances": "merchant=other",
        "merchant-statement": "merchant=other&currency=EUR",
    }
    paths = [f"{name}{suffix}?{query}" for name, query in queries.items() for suffix in ("", ".csv")]
    for path in [*paths, "journal.csv?month=2027-01", "journal.beancount"]:
        assert world.get(f"reports/{path}", api_key=key).http == 403, path


def test_a_closed_months_reports_are_the_same_months_later(busy_month):
    world = busy_month
    paths = [f"reports/{name}.csv?as_of=2027-01-31" for name in ("trial-balance", "prepayments", "prepaid-bookings")]
    paths += [f"reports/{name}.csv?to=2027-01-31" for name in ("entries", "merchant-balances", "wallet-liability")]
    close_month(JANUARY, "ann", {})
    at_close = [world.download(path) for path in paths]

    world.post("plans/b1/changes", {"check_in": "2027-05-10"})
    world.post("plans/b1/cancel", {"keep": 0})
    world.spend(500)
    world.advance(days=120)

    assert all(at_close)
    assert [world.download(path) for path in paths] == at_close


@pytest.mark.parametrize("dates", [{}, {"to": "2027-01-31"}, {"start": "2027-02-01"}])
def test_bean_check_accepts_the_journal_and_agrees_with_the_trial_balance(busy_month, tmp_path, dates):
    path = tmp_path / "books.beancount"
    path.write_text("".join(journal.beancount(Between(**dates))))

    assert CliRunner().invoke(bean_check.main, ["--no-cache", str(path)]).exit_code == 0
    theirs = Counter()
    for directive in loader.load_string(path.read_text())[0]:
        for leg in directive.postings if isinstance(directive, Transaction) else []:
            theirs[leg.account, leg.units.currency] += leg.units.number
    assert {key: number for key, number in theirs.items() if number} == {
        (journal.NAMES[row["account"]], row["currency"].upper()): Decimal(row["debit"]) - Decimal(row["credit"])
        for row in busy_month.download(f"reports/trial-balance.csv?as_of={dates.get('to', '')}")
        if row["account"] != "total"
    }


def test_bean_check_refuses_a_journal_that_is_one_cent_from_the_trial_balance(world):
    book(world, 100)
    text = "".join(journal.beancount(Between()))
    assert loader.load_string(text)[1] == []
    assert "Balance failed" in loader.load_string(text.replace("1.00 EUR", "1.01 EUR"))[1][0].message


def test_every_account_has_a_name_in_beancount():
    assert set(journal.NAMES) == set(Code.values)


def test_a_closed_months_summary_needs_every_code_and_then_never_changes(world):
    book(world, 1000, 50), world.grant(5)
    world.set_clock(datetime(2027, 1, 31, 23, tzinfo=UTC))
    book(world, 7)
    world.set_clock(datetime(2027, 2, 1, tzinfo=UTC))
    book(world, 9)
    with pytest.raises(Refused, match="not closed"):
        journal.summary(JANUARY)
    close_month(JANUARY, "ann", {})
    AccountCode.objects.create(account="bank", code="1200")
    with pytest.raises(Refused, match=r"no code yet: adjustments\."):
        journal.summary(JANUARY)
    AccountCode.objects.create(account="adjustments", code="=9")

    text = journal.summary(JANUARY).text
    assert text.splitlines() == [
        "batch,date,account_code,account,currency,debit,credit",
        "quittance-2027-01,2027-01-04,'=9,adjustments,EUR,0.00,10.50",
        "quittance-2027-01,2027-01-04,1200,bank,EUR,10.50,0.00",
        "quittance-2027-01,2027-01-31,'=9,adjustments,EUR,0.00,0.07",
        "quittance-2027-01,2027-01-31,1200,bank,EUR,0.07,0.00",
    ]
    AccountCode.objects.update(code="1")
    assert journal.summary(JANUARY).text == text
    assert [row["account_code"] for row in world.download("reports/journal.csv?month=2027-01")] == ["'=9", "1200"] * 2


def test_the_summary_uses_our_own_names_until_finance_sets_a_code(world):
    book(world, 1050)
    world.set_clock(world.now + timedelta(days=31))
    close_month(JANUARY, "ann", {})
    rows = world.download("reports/journal.csv?month=2027-01")
    assert [row["account_code"] for row in rows] == ["Equity:Adjustments", "Assets:Bank"]


def test_fees_are_reported_by_provider(world):
    book(world, 290, debit=Code.PROVIDER_FEES, party="stripe")
    world.dispute(world.pay(10_000), 100)

    [row] = world.all_pages("reports/provider-fees?from=2027-01-01")
    assert [row[name] for name in ("provider", "fees", "dispute_fees", "total")] == ["stripe", 290, 1500, 1790]
    assert sum(entry["amount"] for entry in world.all_pages(row["links"]["dispute_fees"])) == 1500
    assert world.all_pages("reports/provider-fees?from=2027-01-05") == []
