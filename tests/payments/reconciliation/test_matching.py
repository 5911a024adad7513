from datetime import timedelta
from functools import partial

import msgspec
import pytest
from django.core.management import CommandError

from core.invariants import run_checks
from ledger.models import Entry
from ops.watches import WATCHES
from payments.models import Operation
from payments.providers.base import Call
from payments.reconciliation import bank, imports, outstanding, staging
from payments.reconciliation.models import BankPayout, Break, Match, Report, Row
from payments.routing import adapter
from sandbox.wipe import triggers_off
from tests.payments.reconciliation.conftest import foreign, in_dollars, one_more
from tests.transactions import call_on
from tests.world import at_once


def trade(world):
    """Every kind of movement, for all three products."""
    paid, held = world.pay(20_000), world.hold(9000)
    for _ in range(2):
        world.on(held, "captures", 3000)
    failing, converted = world.pay(4000, "tok_refund_fails"), world.pay(8000, "tok_converted")
    world.pay(700, currency="JPY")
    world.book()
    world.buy()
    world.advance()
    for payment in (paid, paid, failing, converted):
        world.on(payment, "refunds", 500)
    world.advance()
    dispute = world.dispute(paid, 2000)
    for result in ("won", "lost"):
        world.end_dispute(dispute, result)


def test_a_clean_month_has_no_breaks(world, provider, finance):
    world.sim("bank-payouts", provider=provider)
    trade(world)
    world.pay(1500, "tok_recaptured")
    world.advance(days=3)
    finance.pay_out(1000)
    world.advance(days=31)

    assert finance.open_breaks() == []
    assert not outstanding.open_items(provider).exists()
    entries = Entry.objects.count()
    rows = finance.download()
    assert finance.counts(rows) == (len(rows), len(rows), 0)
    assert Entry.objects.count() == entries

    for payout in BankPayout.objects.all():
        call_on(bank.confirm_arrival, payout.id, payout.amount, by="ana")
    fees = [m["fee"] for m in world.movements() if m["kind"] == "capture" and m["token"] != "tok_converted"]
    assert finance.books()["provider_fees"] + finance.books("JPY")["provider_fees"] == sum(fees)
    assert (finance.books()["clearing"], finance.books()["in_transit"], finance.books()["conversion"]) == (0, 0, 7500)
    fee = {"stripe": 218, "adyen": 150}[provider]
    assert finance.books("CHF") == {"conversion": -7031, "provider_fees": fee, "bank": 7031 - fee}


def test_planted_breaks_are_exactly_those_reported(world, provider, finance, monkeypatch):
    monkeypatch.setattr(staging, "STAGED_TOGETHER", {"stripe": 1, "adyen": 3}[provider])  # Batches change nothing.
    for amount in range(1000, 7000, 1000):
        world.pay(amount)
    world.advance()
    true = finance.download()
    planted = [true[0], true[0], one_more(true[2]), in_dollars(true[3]), foreign(true[4]), true[4], true[5]]
    assert finance.counts(planted) == (7, 3, 4)

    world.set_clock(world.now + timedelta(days=30))
    assert finance.counts(planted) == finance.counts(planted) == (7, 3, 5)
    assert finance.open_breaks() == [
        ("duplicate", 1000),
        ("other_amount", 100),
        ("other_currency", 4000),
        ("ours_only", -2000),
        ("theirs_only", 5000),
    ]
    assert sorted(-entry.amount for entry in outstanding.open_items(provider)) == [2000, 3000, 4000]
    assert finance.books()["clearing"] == 9000

    assert finance.counts(true) == (6, 6, 0)
    assert finance.open_breaks() == [("duplicate", 1000), ("theirs_only", 5000)]
    assert finance.books()["clearing"] == 0


def test_a_files_counts_are_its_own_after_the_daily_job_took_the_true_report(world, provider, finance):
    for amount in (1000, 2000, 3000):
        world.pay(amount)
    world.advance(days=7)
    assert Match.objects.count() == 3
    true, books = finance.download(), finance.books()
    for rows, counts in [
        (true[1:], (2, 2, 1)),
        (true[:2], (2, 2, 1)),
        ([*true, foreign(true[0])], (4, 3, 1)),
        ([*true, true[1]], (4, 3, 1)),
        ([one_more(true[0]), *true[1:]], (3, 2, 1)),
        ([in_dollars(true[0]), *true[1:]], (3, 2, 1)),
        (true, (3, 3, 0)),
    ]:
        assert finance.counts(rows) == finance.counts(rows) == counts
    assert finance.books() == books


def test_look_alike_lines_are_both_kept_and_a_second_import_adds_nothing(world, provider, finance):
    world.pay(450), world.pay(450)
    first = finance.reconcile()
    assert first == {"rows": 2, "matched": 2, "breaks": 0, "totals": {"EUR": {"stripe": 874, "adyen": 882}[provider]}}
    stored = [list(model.objects.order_by("pk").values()) for model in (Entry, Row, Report, Match)]
    assert finance.reconcile() == first
    assert [list(model.objects.order_by("pk").values()) for model in (Entry, Row, Report, Match)] == stored


def test_overlapping_files_imported_at_once_book_each_row_once(world, provider, finance, tmp_path):
    for _ in range(4):
        world.pay(1000)
    rows = finance.download()
    paths = [finance.save(part).rename(tmp_path / str(n)) for n, part in enumerate([rows[:3], rows[1:], rows, rows])]
    results = at_once(*(partial(finance.reconcile_file, path) for path in paths))
    assert [(result["matched"], result["breaks"]) for result in results] == [(3, 0), (3, 0), (4, 0), (4, 0)]
    assert (Row.objects.count(), finance.books()["clearing"]) == (4, 0)


def test_unreadable_lines_are_named_and_nothing_is_kept(world, finance):
    world.pay(450)
    [row] = finance.download()
    lines = finance.save([row | {"balance_transaction_id": f"txn_{n}"} for n in range(99)]).read_text().split("\n")
    lines[36], lines[57] = lines[36].replace("4.50", "12x0", 1), f",{lines[57]}"
    finance.path.write_text("\n".join(lines))
    events = len(world.events())
    with pytest.raises(CommandError, match=r"Line 37: '12x0' is not an amount.\nLine 58: it has 16 cells"):
        finance.reconcile_file(finance.path)
    assert (Row.objects.count(), Report.objects.count(), len(world.events())) == (0, 0, events)
    assert finance.books() == {"clearing": 450}


def test_a_row_of_an_unknown_type_or_that_does_not_add_up_is_a_break(world, finance):
    world.pay(1000), world.pay(2000)
    first, second = finance.download()
    rows = [first | {"reporting_category": "novelty"}, second | {"net": "1.00"}]
    world.set_clock(world.now + timedelta(days=7))
    assert finance.counts(rows) == (2, 0, 2)
    assert [kind for kind, _ in finance.open_breaks()] == ["does_not_add_up", "unknown_type"]
    assert finance.books() == {"clearing": 3000}


def test_a_capture_is_overdue_only_after_three_working_days(world, finance):
    world.set_clock(world.now + timedelta(days=3))  # A Thursday.
    world.pay(1000), world.pay(2000)
    kept, late = finance.download()
    world.set_clock(world.now + timedelta(days=4, hours=23))
    assert finance.counts([kept]) == (1, 1, 0)
    world.set_clock(world.now + timedelta(hours=2))
    assert finance.counts([kept]) == (1, 1, 1)
    assert finance.counts([kept, late]) == (2, 2, 0)
    assert list(Break.objects.values_list("kind", "status")) == [("ours_only", "cleared")]


def test_the_weekends_hours_do_not_make_a_capture_overdue(world, finance):
    world.set_clock(world.now + timedelta(days=2))  # A Wednesday.
    world.pay(1000), world.pay(2000)
    kept, _ = finance.download()
    for hours, breaks in [(3 * 24 + 1, 0), (24, 0), (22, 0), (2, 1)]:
        world.set_clock(world.now + timedelta(hours=hours))
        assert finance.counts([kept]) == (1, 1, breaks)


def test_catching_up_on_a_week_of_reports_opens_no_break(world, provider, finance):
    for _ in range(2):
        world.pay(1000)
        world.set_clock(world.now + timedelta(days=7))
    for row in finance.download():
        assert finance.counts([row]) == (1, 1, 0)
    assert not Break.objects.exists()


def test_two_versions_of_a_row_with_the_same_figures_do_not_stop_the_job(world, finance):
    world.pay(1000)
    [row] = finance.download()
    for source in (row["source_id"], "ch_other", "ch_third"):
        finance.reconcile([row | {"source_id": source}])
    world.run_job("reconcile_providers")
    assert finance.open_breaks() == [("duplicate", 1000)] * 2


def test_a_row_that_comes_before_its_webhook_is_booked_once(world, provider, finance):
    payment = world.pay(5000)
    world.sim("disputes", provider_reference=payment["provider_reference"], amount=2000)
    assert finance.counts() == (2, 2, 0)
    world.advance()
    assert finance.open_breaks() == []
    assert finance.books()["clearing"] == 0
    assert finance.books()["provider_fees"] == {"stripe": 145, "adyen": 100}[provider]


def test_a_movement_and_its_undoing_that_we_never_booked_cancel_out(world, finance):
    world.pay(5000)
    [charge] = finance.download()
    refund = {"source_id": "re_1", "fee": "0"}
    rows = [
        charge | refund | {"balance_transaction_id": key, "reporting_category": kind, "gross": gross, "net": gross}
        for key, kind, gross in [("txn_1", "refund", "-5"), ("txn_2", "refund_failure", "5")]
    ]
    assert finance.counts([charge, *rows]) == (3, 3, 0)
    assert finance.books() == {"provider_balance": 4855, "provider_fees": 145}


def test_they_cancel_out_also_beside_a_booked_movement_of_the_same_amount(world, finance):
    payment = world.pay(5000)
    world.on(payment, "refunds", 500)
    charge, booked = finance.download()
    unheard = booked | {"balance_transaction_id": "txn_1", "source_id": "re_1"}
    undoing = unheard | {"balance_transaction_id": "txn_2", "reporting_category": "refund_failure"}
    undoing |= dict.fromkeys(("gross", "net", "customer_facing_amount"), "5.00")
    assert finance.counts([charge, unheard, undoing, booked]) == (4, 4, 0)
    assert finance.books() == {"provider_balance": 4355, "provider_fees": 145}


def test_a_row_resolves_an_operation_whose_outcome_was_unknown(world, provider, finance):
    world.sim("faults", lost_reply_rate=1)
    payment = world.pay(5000)
    world.sim("faults")
    assert Operation.objects.get().status == "unknown"
    world.set_clock(world.now + timedelta(days=2))
    assert imports.import_ready_reports(provider) == 1
    assert world.payment(payment).pick("status", "captured") == ("captured", 5000)
    assert (finance.open_breaks(), finance.books()["clearing"]) == ([], 0)


def test_a_row_resolves_a_refund_and_a_payout_too(world, provider, finance):
    payment = world.pay(5000)
    world.advance(days=3)
    world.sim("faults", lost_reply_rate=1)
    world.on(payment, "refunds", 700)
    finance.pay_out(1000)
    world.work()
    world.sim("faults")
    assert Operation.objects.filter(status="unknown").count() == 2
    world.set_clock(world.now + timedelta(days=2))
    assert imports.import_ready_reports(provider) == 2
    assert set(Operation.objects.values_list("status", flat=True)) == {"succeeded"}
    assert (finance.open_breaks(), finance.books()["clearing"]) == ([], 0)


def test_the_daily_job_finds_a_charge_of_which_there_is_no_record(world, provider, finance):
    world.audit_at_end = False  # The provider has moved more than the ledger knows.
    world.pay(1000)
    call = Operation.objects.get().call | {"key": "lost-in-a-restore", "amount": 2500}
    adapter(provider).send(msgspec.convert(call, Call))
    world.advance(days=2)
    assert finance.open_breaks() == [("theirs_only", 2500)]


def test_a_report_that_cannot_be_fetched_fails_the_job_and_flags_its_day(world, provider, finance):
    day = world.now.date()
    world.pay(1000)
    world.set_clock(world.now + timedelta(days=7))
    world.sim("faults", outage=True)
    with pytest.raises(RuntimeError, match=provider):
        world.run_job("reconcile_providers")
    assert (outstanding.unreported_days(provider), finance.open_breaks()) == ([day], [])
    [missing] = (watch for watch in WATCHES if watch.name == "missing_reports")
    assert [report.name for report in missing.rows(world.now)] == [f"No report covers {day}"]
    world.sim("faults")
    assert (world.run_job("reconcile_providers"), world.run_job("reconcile_providers")) == (1, 0)
    assert (outstanding.unreported_days(provider), missing.read().count) == ([], 0)


def test_the_dashboards_export_matches_by_source_and_is_the_same_rows(world, finance):
    trade(world)
    rows = finance.download()
    types = {"dispute": "adjustment", "dispute_reversal": "adjustment"}
    names = {
        **{"id": "balance_transaction_id", "Source": "source_id", "Amount": "gross", "Fee": "fee", "Net": "net"},
        **{"Currency": "currency", "Created (UTC)": "created_utc"},
        **{"Customer Facing Amount": "customer_facing_amount", "Customer Facing Currency": "customer_facing_currency"},
    }
    exported = [
        {"Type": types.get(row["reporting_category"], row["reporting_category"])}
        | {name: row[column].replace(".", ",") for name, column in names.items()}
        for row in reversed(rows)
    ]
    bare = [{name: row[name] for name in list(row)[:9]} for row in rows]
    assert finance.counts(bare) == (15, 0, 15)
    assert finance.counts(exported) == finance.counts(rows) == finance.counts(bare) == (15, 15, 0)
    assert (Row.objects.count(), finance.open_breaks(), finance.books()["clearing"]) == (15, [], 0)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM reconciliation_match", "open items"),
        ("UPDATE reconciliation_row SET fee = fee + 1", "booked report rows"),
        ("DELETE FROM reconciliation_break", "has a break"),
    ],
)
def test_the_audit_finds_damage(world, finance, damage, words):
    world.audit_at_end = False
    world.pay(1000)
    [row] = finance.download()
    finance.reconcile([row, foreign(row)])
    with triggers_off() as cursor:
        cursor.execute(damage)
    assert [words in statement for statement, rows in run_checks().items() if rows] == [True]
