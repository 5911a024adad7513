import time
import uuid
from contextlib import contextmanager
from datetime import UTC, date, datetime
from threading import Event

import pytest
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction

from core.invariants import run_checks
from core.refusals import Refused
from ledger import close, journal
from ledger.chart import Account, Code
from ledger.models import Entry, Period
from ledger.selectors import totals
from ledger.services import Move, Posting, post_all, roll_up
from sandbox.wipe import triggers_off
from tests.transactions import holding_accounts
from tests.world import at_once

JANUARY = date(2027, 1, 1)
LAST_SECOND = datetime(2027, 1, 31, 23, 59, 59, tzinfo=UTC)
FEBRUARY = datetime(2027, 2, 1, tzinfo=UTC)


@contextmanager
def booking(amount, at):
    """The posting is sent, and commits when the block ends."""
    move = Move(Account(1, Code.BANK), Account(1, Code.ADJUSTMENTS), amount)
    with holding_accounts(move) as tx:
        post_all(tx, [Posting("test", uuid.uuid4(), "EUR", [move])], at)
        yield


def book(amount, at):
    with booking(amount, at):
        pass


def booked(before=None):
    return totals("account", before=before)["adjustments",]


def close_january():
    return close.close_month(JANUARY, "ann", {})


def until_someone_waits(lock="relation = 'ledger_period'::regclass"):
    with connection.cursor() as cursor:
        for _ in range(1000):
            cursor.execute(f"SELECT FROM pg_locks WHERE NOT granted AND {lock}")
            if cursor.rowcount:
                return
            time.sleep(0.005)
    pytest.fail("Nobody waited for the periods")


@pytest.fixture
def february(world):
    book(1, world.now)
    world.set_clock(FEBRUARY.replace(day=3))
    return world


def test_what_comes_late_posts_to_the_open_month(february):
    book(10, LAST_SECOND)
    close_january()
    book(100, LAST_SECOND)

    assert (booked(FEBRUARY), booked()) == (11, 111)
    assert Entry.objects.get(amount=100).posted_at == FEBRUARY


def test_a_close_waits_for_a_posting_that_has_not_committed(february):
    posted = Event()

    @booking(10, LAST_SECOND)
    def slow_posting():
        posted.set()
        until_someone_waits()

    _, period = at_once(slow_posting, lambda: posted.wait(30) and close_january())

    assert ["adjustments", "EUR", 11] in period.balances


def test_a_spend_that_read_the_clock_before_a_close_and_commits_after_it_is_in_the_open_month(february, monkeypatch):
    february.grant(50)
    closing = Event()

    @transaction.atomic
    def slow_close():
        close_january()
        monkeypatch.setattr("core.clock.now", lambda: LAST_SECOND)
        closing.set()
        until_someone_waits()

    _, spend = at_once(slow_close, lambda: closing.wait(30) and february.spend(5))

    assert spend["created_at"] == "2027-01-31T23:59:59Z"
    assert {entry.posted_at for entry in Entry.objects.filter(kind="spend")} == {FEBRUARY}


def test_a_close_gives_way_to_a_long_transaction(february, monkeypatch):
    monkeypatch.setattr(close, "LOCK_WAIT", "20ms")
    posted, refused = Event(), Event()

    @booking(10, LAST_SECOND)
    def long_import():
        posted.set()
        refused.wait(10)

    def try_to_close():
        posted.wait(30)
        with pytest.raises(Refused, match="Try again"):
            close_january()
        refused.set()

    at_once(long_import, try_to_close)
    assert not Period.objects.exists()


def test_months_close_once_in_order_and_only_after_they_end(february):
    with pytest.raises(Refused, match="next is January 2027"):
        close.close_month(date(2027, 2, 1), "ann", {})
    close_january()
    with pytest.raises(Refused, match="closed already"):
        close_january()
    with pytest.raises(Refused, match="February 2027 has not ended"):
        close.close_month(date(2027, 2, 1), "ann", {})


def test_only_the_latest_month_reopens_and_the_database_agrees(february):
    january = close_january()
    february.set_clock(FEBRUARY.replace(month=3))
    close.close_month(FEBRUARY.date(), "ann", {})
    with pytest.raises(Refused, match="Only the latest"):
        close.reopen(january)
    with pytest.raises(DatabaseError, match="Only the latest"):
        january.delete()
    with pytest.raises(DatabaseError, match="append-only"):
        Period.objects.update(balances=[])


def test_a_month_ends_at_midnight_in_the_books_time_zone(february, settings):
    settings.BOOKS_TIME_ZONE = "Asia/Kolkata"
    book(10, datetime(2027, 1, 31, 18, 29, tzinfo=UTC))
    book(100, datetime(2027, 1, 31, 18, 30, tzinfo=UTC))

    assert ["adjustments", "EUR", 11] in close_january().balances


def test_the_audit_notices_a_change_to_a_closed_month(february):
    close_january()
    with triggers_off() as cursor:
        cursor.execute("UPDATE ledger_entry SET amount = 2 * amount; UPDATE ledger_unrolled SET amount = 2 * amount")
    february.audit_at_end = False

    assert [rows for rows in run_checks().values() if rows] == [["January 2027"]]


def test_a_rebuild_mends_balances_and_roll_ups_under_traffic(world, capsys):
    world.pay(), world.grant(100), world.grant(7, "p2"), roll_up(), world.spend(1)
    with connection.cursor() as cursor:
        cursor.execute(
            """UPDATE ledger_balance SET balance = balance + 3;
               DELETE FROM ledger_balance WHERE balance = 10;
               DELETE FROM ledger_rollup WHERE span = 'day';
               UPDATE ledger_rollup SET amount = 5, kind = 'ghost' WHERE account = 'pending';
               DELETE FROM ledger_unrolled"""
        )

    at_once(
        lambda: call_command("rebuild"),
        lambda: call_command("rebuild"),
        lambda: [(world.spend(2), roll_up()) for _ in range(10)],
    )

    assert (world.wallet()["balance"], world.wallet("p2")["balance"], world.funds()) == (79, 7, (0, 1000, 0, 0))
    capsys.readouterr()
    call_command("rebuild")
    assert capsys.readouterr().out == "Balances corrected: 0\nRoll-ups corrected: 0\n"


def test_a_month_cannot_reopen_while_its_journal_is_being_made(february, monkeypatch):
    book(5, LAST_SECOND)
    january, is_being_made, make_text = close_january(), Event(), journal._summary_text

    def make_slowly(period):
        is_being_made.set()
        until_someone_waits("locktype = 'transactionid'")
        return make_text(period)

    def reopen():
        is_being_made.wait()
        with pytest.raises(Refused, match="until its journal is exported"):
            close.reopen(january)

    monkeypatch.setattr(journal, "_summary_text", make_slowly)
    batch, _ = at_once(lambda: journal.summary(JANUARY), reopen)
    assert batch.period == Period.objects.get()
