from datetime import UTC, date, datetime

import pytest
from django.db import DatabaseError

from core.db.transaction import locking
from core.refusals import Refused
from ledger.chart import Code
from ledger.close import close_month
from ledger.models import Adjustment, Entry
from payments.merchants import adjustments
from payments.models import Merchant
from tests.factories import MerchantFactory
from tests.world import at_once


def draft(debit="adjustments", credit="available:shop", amount=100, **more):
    (debit, _, debit_party), (credit, _, credit_party) = debit.partition(":"), credit.partition(":")
    details = {"currency": "EUR", "reason": "Goodwill", "dated": date(2027, 1, 4)} | more
    return Adjustment(
        debit=debit, debit_party=debit_party, credit=credit, credit_party=credit_party, amount=amount, **details
    )


def adjust(adjustment):
    with locking() as tx:
        return adjustments.adjust(tx, adjustment, asked_by="ann", approved_by="bob")


def test_a_statement_lists_each_line_of_what_a_merchant_is_owed(world):
    Merchant.objects.update(fee_bps=1000)
    payment = world.pay(100_000)
    world.on(payment, "refunds", 10_000)
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 81_000, "currency": "EUR"})
    world.advance()
    world.dispute(payment, 20_000)

    lines = world.all_pages("reports/merchant-statement?merchant=shop&currency=EUR&limit=2")
    assert [(line["kind"], line["balance"]) for line in lines] == [
        ("capture", 100_000),
        ("refund", 90_000),
        ("platform_fee", 81_000),
        ("payout", 0),
        ("chargeback", -20_000),
        ("dispute_fee", -21_500),
    ]
    [row] = world.download("reports/merchant-balances.csv?from=2027-01-05")
    assert ",".join(row.values()) == "shop,EUR,900.00,0.00,0.00,-200.00,-105.00,-810.00,0.00,-215.00"


def test_an_adjustment_is_reversed_once_even_by_two_people_together(world):
    wrong = adjust(draft())
    assert world.funds() == (0, 0, 100, 0)

    def reverse():
        try:
            return adjust(adjustments.opposite(wrong, "Wrong merchant"))
        except Refused:
            return None

    [reversal] = filter(None, at_once(reverse, reverse))
    assert (world.funds(), adjustments.reversal_of(wrong), reversal.reverses) == ((0, 0, 0, 0), reversal, wrong)
    with pytest.raises(Refused, match="itself a reversal"):
        adjust(adjustments.opposite(reversal, "Again"))


def test_a_debit_past_a_merchants_funds_is_debt_which_can_be_written_off(world):
    MerchantFactory(id="other")
    adjust(draft(amount=30))
    adjust(draft("available:shop", "available:other"))
    assert (world.funds(), world.funds("other")) == ((0, 0, 0, 70), (0, 0, 100, 0))

    with pytest.raises(Refused, match=r"owes 0\.70 EUR"):
        adjust(draft("write_offs", "debt:shop", 71))
    write_off = adjust(draft("write_offs", "debt:shop", 70))
    assert world.funds() == (0, 0, 0, 0)
    adjust(adjustments.opposite(write_off, "They will pay"))
    assert world.funds() == (0, 0, 0, 70)


def test_an_adjustment_posts_on_its_own_day_until_that_is_closed(world):
    world.set_clock(datetime(2027, 2, 3, tzinfo=UTC))
    early = adjust(draft(dated=date(2027, 1, 31)))
    close_month(date(2027, 1, 1), "ann", {})
    late = adjust(draft(dated=date(2027, 1, 31)))

    posted = {entry.cause: entry.posted_at.date() for entry in Entry.objects.all()}
    assert posted == {early.id: date(2027, 1, 31), late.id: date(2027, 2, 1)}
    assert Adjustment.with_id(late.id).get().dated == date(2027, 1, 31)


def test_no_adjustment_can_break_an_invariant(world):
    world.hold(), world.buy(), world.book()
    accepted = set()
    for code in Code:
        for party in ("", "shop", "stripe"):
            for sides in ((f"{code}:{party}", "adjustments"), ("adjustments", f"{code}:{party}")):
                try:
                    accepted.add(adjust(draft(*sides)).debit)
                except Refused:
                    continue
    world.assert_sound()
    assert accepted == adjustments.ADJUSTABLE


@pytest.mark.parametrize(
    ("details", "complaint"),
    [
        ({"amount": 0}, "amount"),
        ({"currency": "credits"}, "currency"),
        ({"reason": " "}, "reason"),
        ({"dated": date(2027, 1, 5)}, "dated"),
        ({"debit": "clearing:stripe"}, "debit: This account"),
        ({"debit": "provider_fees"}, "debit_party: Expected stripe or adyen"),
        ({"credit": "available:nobody"}, "credit_party"),
        ({"debit": "debt:shop"}, "another account"),
    ],
)
def test_a_bad_adjustment_is_refused_by_name(quiet_world, details, complaint):
    with pytest.raises(Refused, match=complaint):
        adjust(draft(**details))
    assert not Entry.objects.exists()


def test_nobody_approves_their_own_adjustment(world):
    with pytest.raises(Refused, match="second person"), locking() as tx:
        adjustments.adjust(tx, draft(), asked_by="ann", approved_by="ann")
    with pytest.raises(DatabaseError, match="approved_by_another"):  # Citus drops the error code of a COPY.
        draft(id="0" * 32, subledger=1, asked_by="ann", approved_by="ann").save(force_insert=True)
