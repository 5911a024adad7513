"""Movements of which only a report tells, since their webhooks are lost or late."""

from datetime import timedelta
from functools import partial

import pytest

from core.db.transaction import locking
from core.models import Subledger
from payments.models import Merchant, Operation
from payments.operations import outcomes
from payments.reconciliation import imports
from tests.payments.reconciliation.conftest import edited, one_more
from tests.world import at_once


def at_dashboard(world, action, payment, **body):
    return world.sim(action, provider_reference=world.payment(payment)["provider_reference"], **body)


def assert_mended(world, finance, intercepted):
    """Every row matches, and the webhooks, when they come after all, book nothing more."""
    rows = finance.download()
    assert finance.counts(rows) == (len(rows), len(rows), 0)
    funds = world.funds()
    world.sim("tick")
    for deliver in intercepted:
        deliver()
    assert (world.funds(), finance.open_breaks(), finance.books()["clearing"]) == (funds, [], 0)


def test_a_capture_and_its_refund(world, provider, finance, intercepted):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=6000)
    at_dashboard(world, "refunds", payment, amount=1000)
    finance.reconcile(finance.download()[::-1])
    assert world.payment(payment).pick("captured", "refunded") == (6000, 1000)
    world.sim("tick")
    for deliver in intercepted:
        deliver()
    assert_mended(world, finance, intercepted)
    assert world.funds() == (0, 5000, 0, 0)


def test_a_capture_of_a_hold_that_we_have_expired(world, provider, finance, intercepted):
    world.idle_jobs = ("audit", "reconcile_providers")
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=6000)
    world.sim("faults", outage=True)
    world.advance(days=7, minutes=5)
    assert world.payment(payment)["status"] == "expired"
    assert_mended(world, finance, intercepted)
    assert world.payment(payment).pick("status", "captured", "released") == ("captured", 6000, 4000)


def test_two_captures_that_we_heard_of_as_one_total(world, finance, intercepted):
    payment = world.hold(10_000)
    for amount, final in [(2000, False), (3000, True)]:
        at_dashboard(world, "captures", payment, amount=amount, final=final)
    world.sim("tick")
    intercepted[-1]()
    assert_mended(world, finance, intercepted)
    assert world.funds() == (0, 5000, 0, 0)


def test_webhooks_and_imports_at_the_same_moment_book_each_movement_once(world, provider, finance, intercepted):
    payment = world.hold(10_000)
    at_dashboard(world, "captures", payment, amount=6000, final=False)
    at_dashboard(world, "refunds", payment, amount=1000)
    at_dashboard(world, "disputes", payment, amount=2000)
    world.sim("tick")
    path = finance.save(finance.download())
    at_once(*intercepted, *[partial(finance.reconcile_file, path)] * 2)
    world.advance(minutes=1)
    assert_mended(world, finance, intercepted)
    assert world.payment(payment).pick("captured", "refunded", "disputed") == (6000, 1000, 2000)


def test_a_refund_like_one_of_ours(world, provider, finance, intercepted):
    payment = world.pay(5000)
    at_dashboard(world, "refunds", payment, amount=500)
    world.on(payment, "refunds", 500)
    world.work()
    assert_mended(world, finance, intercepted)
    assert (world.payment(payment)["refunded"], world.funds()) == (1000, (0, 4000, 0, 0))


def test_a_refund_reaches_the_plan_and_a_chargeback_the_wallet(world, provider, finance, intercepted):
    world.book()
    purchase = world.buy(credits=1000)
    at_dashboard(world, "refunds", world.plan()["charges"][0]["attempts"][0]["payment"], amount=5000)
    at_dashboard(world, "disputes", purchase["payment"], amount=purchase["amount"])
    assert_mended(world, finance, intercepted)
    assert (world.plan()["refunded"], world.wallet()["balance"]) == (5000, 0)


def test_a_refund_that_failed(world, provider, finance, intercepted):
    payment = world.pay(5000, "tok_refund_fails")
    world.on(payment, "refunds", 500)
    world.work()
    finance.reconcile()
    world.set_clock(world.now + timedelta(days=2))
    assert_mended(world, finance, intercepted)
    assert (world.payment(payment)["refunded"], world.funds()) == (0, (0, 5000, 0, 0))


def test_a_capture_that_failed_and_was_made_again(world, finance, intercepted):
    world.provider = "adyen"
    payment = world.pay(5000, "tok_recaptured")
    for captured in (5000, 0, 5000):
        assert finance.counts()[2] == 0
        assert world.payment(payment)["captured"] == captured
        world.set_clock(world.now + timedelta(days=1))
    assert_mended(world, finance, intercepted)


def test_a_chargeback_its_reversal_and_a_second_one(world, provider, finance, intercepted):
    payment, fee = world.pay(5000), {"stripe": 1500, "adyen": 0}[provider]
    dispute = at_dashboard(world, "disputes", payment, amount=2000)["id"]
    for result, status, disputed in [(None, "open", 2000), ("won", "won", 0), ("lost", "lost", 2000)]:
        if result:
            world.sim(f"disputes/{dispute}", result=result)
        assert finance.counts()[2] == 0
        assert [each["status"] for each in world.payment(payment)["disputes"]] == [status]
        assert world.funds()[1] == 5000 - disputed - fee
    assert_mended(world, finance, intercepted)


def test_a_payout_that_came_back(world, provider, finance, intercepted):
    world.pay(5000)
    world.advance(days=3)
    Merchant.objects.update(payout_account="acct_returned")
    finance.pay_out(3000)
    finance.reconcile()
    finance.reconcile(finance.download(payouts := {"stripe": "stripe", "adyen": "adyen/accounting"}[provider]))
    world.set_clock(world.now + timedelta(days=3))
    finance.reconcile(finance.download(payouts))
    assert_mended(world, finance, intercepted)
    assert world.funds() == (0, 0, 5000, 0)


def test_a_transfer_that_partly_came_back(world, finance, intercepted):
    world.pay(5000)
    world.advance(days=3)
    finance.pay_out(3000)
    world.sim("transfer-reversals", provider_reference=world.movements()[-1]["reference"], amount=700)
    assert_mended(world, finance, intercepted)
    assert world.funds() == (0, 0, 2700, 0)


def test_a_charge_that_we_hold_as_failed(world, provider, finance, intercepted):
    world.sim("faults", lost_reply_rate=1)
    world.buy(credits=1000)
    world.sim("faults")
    with locking(Subledger.of(Operation.objects.get().id)) as tx:
        operation = tx.get(Operation, Operation.objects.get().id)
        outcomes.record(tx, operation, outcomes.failure("cancelled"))
    assert world.wallet()["balance"] == 0
    world.set_clock(world.now + timedelta(days=2))
    imports.import_ready_reports(provider)
    assert (world.wallet()["balance"], finance.open_breaks()) == (1000, [])


def test_repeated_and_altered_rows_stay_breaks_and_move_nothing(world, provider, finance):
    payment = world.hold(10_000)
    world.on(payment, "captures", 3000)
    world.advance()
    world.on(payment, "refunds", 500)
    world.advance()
    world.dispute(payment, 1000)
    funds, rows = world.funds(), finance.download()
    debits = ("gross", "net", "customer_facing_amount", "Gross Debit (GC)", "Net Debit (NC)")
    larger = [
        edited(row, debits, lambda cell: f"{float(cell) + (-1 if cell[0] == '-' else 1):.2f}") for row in rows[1:]
    ]
    assert finance.counts([one_more(rows[0]), *larger]) == (3, 0, 3)
    assert finance.counts(rows) == (3, 3, 0)
    repeats = [edited(row, ("balance_transaction_id", "Batch Number"), lambda cell: f"{cell}9") for row in rows]
    assert finance.counts([*rows, *repeats]) == (6, 3, 3)
    assert ([kind for kind, _ in finance.open_breaks()], world.funds()) == (["duplicate"] * 3, funds)


@pytest.mark.parametrize("by", ["us", "the dashboard"])
def test_an_older_stripe_account_reports_the_whole_hold_and_its_release(world, finance, intercepted, by):
    payment = world.hold(10_000, "tok_single_capture")
    if by == "us":
        world.on(payment, "captures", 6000, final=True)
        world.work()
    else:
        at_dashboard(world, "captures", payment, amount=6000)
    [row] = finance.download()
    whole = row | {"gross": "100.00", "customer_facing_amount": "100.00", "net": "98.26"}
    release = row | dict.fromkeys(("gross", "net", "customer_facing_amount"), "-40.00") | {"fee": "0"}
    release |= {
        "balance_transaction_id": "txn_1",
        "source_id": "re_1",
        "reporting_category": "partial_capture_reversal",
    }
    assert finance.counts([whole, release]) == (2, 2, 0)
    assert (world.funds(), finance.books()["clearing"]) == ((0, 6000, 0, 0), 0)


def test_a_refund_row_of_a_hold_that_was_never_captured_makes_no_debt(world, finance):
    world.pay(1000)
    hold, [row] = world.hold(1000), finance.download()
    refund = row | dict.fromkeys(("gross", "net", "customer_facing_amount"), "-10.00") | {"fee": "0"}
    refund |= {"balance_transaction_id": "txn_1", "source_id": "re_1", "reporting_category": "refund"}
    assert finance.counts([row, refund | {"payment_intent_id": hold["provider_reference"]}]) == (2, 1, 1)
    assert world.funds() == (1000, 1000, 0, 0)
