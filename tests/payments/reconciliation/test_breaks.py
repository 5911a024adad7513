from datetime import timedelta

import pytest

from core.refusals import Refusal, Refused
from payments.reconciliation import bank, imports, outstanding
from payments.reconciliation.models import BankPayout, Break, Report, UploadPart
from payments.reconciliation.resolutions import resolve
from tests.payments.reconciliation.conftest import edited, foreign, one_more
from tests.transactions import call_on

S = Break.Status


def end(kind, ending, reason="Agreed with the provider"):
    call_on(resolve, Break.objects.get(kind=kind, status="open").id, ending, reason=reason, by="ana")


def a_days_payout(world, finance):
    """Captures, less a refund, a chargeback and the fees."""
    world.sim("bank-payouts", provider=world.provider)
    payment = world.pay(1_000_000)
    world.on(payment, "refunds", 50_000)
    world.advance()
    world.dispute(payment, 10_000)
    world.set_clock(world.now + timedelta(days=1))
    return finance.download()


def test_a_payout_is_in_transit_until_it_arrives_and_a_shortfall_is_a_break(world, finance):
    assert finance.reconcile(a_days_payout(world, finance)) == {
        **{"rows": 4, "matched": 4, "breaks": 0},
        "totals": {"EUR": 909_500},
    }
    assert finance.books() == {"in_transit": 909_500, "provider_fees": 29_000}

    payout = BankPayout.objects.get()
    call_on(bank.confirm_arrival, payout.id, 909_000, by="ana")
    assert finance.open_breaks() == [("arrival_differs", -500)]
    with pytest.raises(Refused) as second:
        call_on(bank.confirm_arrival, payout.id, 909_500, by="ana")
    assert second.value.refusal is Refusal.ALREADY_RESOLVED
    with pytest.raises(Refused, match="adjusted or written off"):
        end("arrival_differs", S.DISMISSED)

    end("arrival_differs", S.WRITTEN_OFF)
    assert finance.books() == {"bank": 909_000, "provider_fees": 29_000, "write_offs": 500}


def test_a_payout_that_differs_from_its_rows_is_a_break_until_they_come(world, provider, finance):
    capture, refund, chargeback, payout = a_days_payout(world, finance)
    assert finance.counts([capture, chargeback, payout]) == (3, 2, 1)
    assert finance.open_breaks() == [("payout_differs", -50_000)]
    assert finance.counts([refund]) == (1, 1, 0)
    assert finance.open_breaks() == []


def test_rows_that_come_after_their_payouts_difference_was_adjusted_open_the_opposite_break(world, finance):
    capture, refund, chargeback, payout = a_days_payout(world, finance)
    finance.reconcile([capture, chargeback, payout])
    end("payout_differs", S.ADJUSTED)
    finance.reconcile([refund])
    assert finance.open_breaks() == [("payout_differs", 50_000)]
    end("payout_differs", S.ADJUSTED)
    assert finance.books() == {"in_transit": 909_500, "provider_fees": 29_000}


@pytest.mark.parametrize(("ending", "left"), [(S.DISMISSED, []), (S.ADJUSTED, [("payout_differs", -971_000)])])
def test_a_row_that_its_payout_leaves_out_is_one_break_unless_it_is_booked(world, finance, ending, left):
    rows = a_days_payout(world, finance)
    assert finance.counts([*rows, foreign(rows[0])]) == (5, 4, 1)
    assert finance.counts(rows) == (4, 4, 0)
    end("theirs_only", ending)
    assert finance.open_breaks() == left


def test_a_fee_that_is_restated_is_a_break_of_the_difference(world, finance):
    world.pay(1000)
    finance.reconcile()
    finance.reconcile([finance.download()[0] | {"fee": "0.39", "net": "9.61"}])
    assert finance.open_breaks() == [("other_amount", -10)]


def test_a_short_payout_can_be_written_off(world, finance):
    *rows, payout = a_days_payout(world, finance)
    rows.append(edited(payout, ("gross", "net"), lambda cell: "-9090.00"))
    assert finance.counts(rows) == (4, 3, 1)
    end("payout_differs", S.WRITTEN_OFF)
    finance.reconcile(rows)
    assert finance.open_breaks() == []
    assert finance.books() == {"in_transit": 909_000, "provider_fees": 29_000, "write_offs": 500}


def test_a_person_ends_each_kind_of_break_once_and_with_a_reason(world, finance):
    for amount in (1000, 2000, 3000):
        world.pay(amount)
    first, second, third = finance.download()
    world.set_clock(world.now + timedelta(days=7))
    rows = [first, first, one_more(second), foreign(first)]
    assert finance.counts(rows) == (4, 1, 4)
    with pytest.raises(Refused, match="reason"):
        end("duplicate", S.DISMISSED, " ")

    end("duplicate", S.DISMISSED)
    end("other_amount", S.ADJUSTED)
    end("theirs_only", S.ADJUSTED)
    end("ours_only", S.WRITTEN_OFF)
    books = {"provider_balance": 3984, "provider_fees": 116, "adjustments": -1100, "write_offs": 3000}
    assert (finance.books(), outstanding.open_items("stripe").count()) == (books, 0)
    with pytest.raises(Refused):
        call_on(resolve, Break.objects.get(kind="ours_only").id, S.WRITTEN_OFF, reason="Again", by="ana")

    finance.reconcile(rows)
    assert (finance.books(), finance.open_breaks(), Break.objects.count()) == (books, [], 4)
    finance.reconcile([third])  # Too late: its entry is written off, and is not settled twice.
    assert (finance.books(), finance.open_breaks()) == (books, [("duplicate", 3000)])


def test_dismissing_a_wrong_row_leaves_our_side_to_become_a_break(world, finance):
    world.pay(1000)
    rows = [one_more(*finance.download())]
    world.set_clock(world.now + timedelta(days=7))
    finance.reconcile(rows)
    end("other_amount", S.DISMISSED)
    finance.reconcile(rows)
    assert finance.open_breaks() == [("ours_only", -1000)]


def test_a_second_version_of_a_booked_row_can_only_be_dismissed(world, finance):
    world.pay(1000)
    finance.reconcile()
    finance.reconcile([one_more(*finance.download())])
    assert finance.open_breaks() == [("other_amount", 100)]
    with pytest.raises(Refused, match="only be dismissed"):
        end("other_amount", S.ADJUSTED)
    end("other_amount", S.DISMISSED)
    assert finance.books() == {"provider_balance": 971, "provider_fees": 29}


def test_an_upload_is_imported_though_its_message_is_lost_or_comes_twice(world, finance):
    world.pay(1000)
    content = finance.save(finance.download()).read_bytes()
    report = imports.upload([content], name="monday.csv", source="ana")
    assert imports.upload([content], name="again.csv", source="ana").id == report.id
    late = world.take_messages()
    world.advance(minutes=20)
    for message in late:
        message()
    report.refresh_from_db()
    assert (report.status, report.rows, report.matched, UploadPart.objects.count()) == ("imported", 1, 1, 0)


def test_a_bad_upload_is_refused_with_its_cause(world, finance):
    world.pay(1000)
    imports.upload([finance.save([finance.download()[0] | {"fee": "x"}]).read_bytes()], name="a.csv", source="ana")
    world.work()
    assert list(Report.objects.values_list("status", "problem")) == [("refused", "Line 2: 'x' is not an amount.")]
    assert not UploadPart.objects.exists()
