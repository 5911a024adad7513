import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import DatabaseError, IntegrityError, connection, transaction

from ledger.chart import Account, Code
from ledger.models import Entry, Rollup
from ledger.selectors import balances, books_snapshot, totals
from ledger.services import Move, Posting, roll_up
from sandbox.wipe import triggers_off
from tests.transactions import book, book_all
from tests.world import at_once

CAUSE = uuid.uuid4()
BANK, AVAILABLE = Account(1, Code.BANK), Account(1, Code.AVAILABLE, "m")


def sql(statement):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement)


def test_money_between_subledgers_goes_through_transit(world):
    book("test", CAUSE, "EUR", Move(Account(-5, Code.BANK), AVAILABLE, 70))

    assert sorted(Entry.objects.values_list("subledger", "account", "amount")) == [
        (-5, "bank", -70),
        (-5, "transit", 70),
        (1, "available", 70),
        (1, "transit", -70),
    ]


def test_the_database_keeps_a_guarded_account_from_crossing_zero(world):
    book("test", CAUSE, "EUR", Move(BANK, AVAILABLE, 70))
    for move in (Move(AVAILABLE, BANK, 71), Move(BANK, Account(1, Code.DEBT), 1)):
        with pytest.raises(DatabaseError, match="balance_never_crosses_zero"):  # Citus drops a COPY's error code.
            book("test", CAUSE, "EUR", move)
    assert (balances(1, "EUR")["available"], Entry.objects.count()) == (70, 2)


def post_together(world, account, amounts):
    """One call of `ledger_post`, with another account's postings in between."""
    postings = []
    for amount in amounts:
        move = Move(BANK, account, abs(amount))
        postings.append(Posting("test", CAUSE, "EUR", [move if amount > 0 else move.reversed()]))
        postings.append(Posting("test", CAUSE, "USD", [Move(BANK, AVAILABLE, 1000)]))
    book_all(postings, world.now)


@pytest.mark.parametrize(("account", "sign"), [(AVAILABLE, 1), (Account(1, Code.DEBT, "m"), -1)], ids=["funds", "debt"])
@pytest.mark.parametrize(
    ("opening", "amounts", "is_allowed"),
    [
        (0, [-100, 100], False),
        (0, [100, -100], True),
        (70, [-71, 100], False),
        (70, [-70, 100], True),
        (70, [10, -40, -41, 5, -1, 50], False),
        (70, [10, -40, -40, 5, -5, 50], True),
    ],
)
def test_a_guarded_account_cannot_cross_zero_in_the_middle_of_a_batch(
    world, account, sign, opening, amounts, is_allowed
):
    post_together(world, account, [sign * opening])
    with nullcontext() if is_allowed else pytest.raises(DatabaseError, match="balance_never_crosses_zero"):
        post_together(world, account, [sign * amount for amount in amounts])
    assert balances(1, "EUR")[account.code] == sign * (opening + sum(amounts) * is_allowed)


@pytest.mark.parametrize(
    "legs",
    [
        [(1, "EUR", 5)],
        [(1, "EUR", 5), (1, "EUR", -4)],
        [(1, "EUR", 5), (1, "USD", -5)],
        [(1, "EUR", 5), (2, "EUR", -5)],
    ],
)
def test_the_database_refuses_a_posting_that_does_not_sum_to_zero(world, legs):
    shared = {"posting": 1, "cause": CAUSE, "kind": "test", "account": "bank", "party": "", "posted_at": world.now}
    with pytest.raises(IntegrityError, match="sum to zero"):
        Entry.objects.bulk_create(Entry(subledger=s, currency=c, amount=a, **shared) for s, c, a in legs)


def test_the_database_refuses_to_change_entries_and_histories(world):
    world.pay()
    for table in ("ledger_entry", "payments_step", "payments_transfer"):
        for statement in (f"UPDATE {table} SET amount = 1", f"DELETE FROM {table}", f"TRUNCATE {table} CASCADE"):
            with pytest.raises(IntegrityError, match="append-only"):
                sql(statement)


def test_totals_as_of_any_time_are_the_same_before_and_after_a_roll_up(world):
    moments = []
    for gap in (timedelta(minutes=7), timedelta(hours=2), timedelta(days=3), timedelta(days=40), timedelta(minutes=1)):
        book("test", CAUSE, "EUR", Move(BANK, AVAILABLE, 10 ** len(moments)))
        world.set_clock(world.now + gap)
        moments.append(world.now)

    for _ in range(2):
        found = [totals("account", before=moment)["available",] for moment in [*moments, None]]
        assert found == [1, 11, 111, 1111, 11_111, 11_111]
        roll_up()


@pytest.mark.parametrize(
    ("corruption", "complaint"),
    [
        ("UPDATE ledger_balance SET balance = balance + 1", "player:p1"),
        ("UPDATE ledger_entry SET amount = amount + 1 WHERE account = 'spent'", "FAIL Every posting sums to zero"),
        ("UPDATE ledger_rollup SET amount = amount + 1 WHERE span = 'day'", "FAIL The roll-ups"),
        ("UPDATE wallets_lot SET remaining = remaining - 1", "FAIL A wallet's accounts"),
        ("DELETE FROM core_event", "FAIL Every spend is debited once"),
        ("DELETE FROM core_request", "FAIL Every purchase and lone payment"),
        ("UPDATE wallets_purchase SET credits = 7", "FAIL A purchase is credited"),
        ("UPDATE payments_payment SET refunded = 1 WHERE captured > 0", "FAIL A payment's hold adds up"),
        ("UPDATE payments_payment SET unsettled = 1", "FAIL The ledger holds"),
        ("UPDATE payments_payment SET expires_at = NULL", "FAIL Every unfinished"),
        ("UPDATE schedules_charge SET amount = amount + 1", "FAIL A plan's paid"),
        ("UPDATE schedules_charge SET run_at = NULL", "FAIL Every plan with money open"),
    ],
)
def test_the_audit_names_what_is_corrupt(world, capsys, corruption, complaint):
    world.hold(), world.book(), world.buy(), world.spend(5), roll_up()
    call_command("audit")
    with triggers_off() as cursor:
        cursor.execute(corruption)
    world.audit_at_end = False

    with pytest.raises(CommandError, match="broken"):
        call_command("audit")
    assert complaint in capsys.readouterr().out


def test_the_audit_notices_a_guard_that_is_switched_off(world, capsys):
    with triggers_off(), pytest.raises(CommandError):
        call_command("audit")
    said = capsys.readouterr().out
    assert "zero_sum on ledger_entry" in said
    assert "append_only on ledger_entry" in said


def test_a_sum_that_is_rolled_up_during_a_report_counts_once(world):
    book("test", CAUSE, "EUR", Move(BANK, AVAILABLE, 70))
    with books_snapshot():
        Rollup.objects.count()
        with ThreadPoolExecutor(1) as elsewhere:
            assert elsewhere.submit(at_once, roll_up).result()[0] > 0
        assert totals("account")["available",] == 70
