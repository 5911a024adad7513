"""The data that the benchmark starts from, and the audit that it ends with."""

import sys
from datetime import date, time
from functools import partial
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import connection

from benchmarks.measure import Result, Run, say, seconds_for
from core import clock
from core.db.transaction import Transaction, locking
from core.ids import derived_id, random_id
from core.invariants import run_checks
from core.models import Subledger
from core.money import CREDITS
from ledger.chart import Code
from ledger.models import Entry
from ledger.services import Move, Posting, post_all
from payments.models import Merchant
from payments.providers.base import CardCheck
from payments.routing import Card
from sandbox.folder import DataFolder
from schedules import services as plans
from schedules.models import booking_subledger
from schedules.terms import Part, Terms
from wallets.models import Lot, Pack, Wallet, player_subledger

NAME = "benchmark"  # Of the merchant and the pack.
CREDITS_EACH = 10**9
DATABASE_URL = DataFolder(settings.SANDBOX_DIR).addresses["database_url"]


def prepare(run: Run) -> None:
    if Merchant.objects.exclude(pk=NAME).exists():
        sys.exit("The benchmark fills its sandbox and moves its clock. Start a new one, with --no-demo.")
    for setting in ("fsync", "synchronous_commit"):
        if query(f"SHOW {setting}") != "on":
            sys.exit(f"The benchmark needs PostgreSQL's {setting} on.")
    window = {"charge_window_start": time(9), "charge_window_end": time(9, 0, 1)}  # So that all fall due at once.
    merchant, _ = Merchant.objects.get_or_create(pk=NAME, name=NAME, payout_account="acct_ok", **window)
    Pack.objects.get_or_create(pk=NAME, merchant=merchant, credits=1000, bonus_credits=100, prices={"EUR": 999})
    say(f"Opening {run.wallets:,} wallets")
    for start in range(0, run.wallets, 5000):
        if not Wallet.within(player_subledger(player(start)).id).exists():
            _open_wallets([player(number) for number in range(start, min(start + 5000, run.wallets))])
    query("VACUUM ANALYZE core_subledger, wallets_wallet, wallets_lot, ledger_balance, ledger_entry")


def player(number: int) -> str:
    return f"player-{number}"


def query(sql: str, *parameters: object) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)  # type: ignore[arg-type]
        return cursor.fetchone()[0] if cursor.description else None


def _open_wallets(players: list[str]) -> None:
    subledgers = [player_subledger(name) for name in players]
    with locking(*subledgers) as tx:
        _fill_wallets(tx, subledgers, players)


def _fill_wallets(tx: Transaction, subledgers: list[Subledger], players: list[str]) -> None:
    wallets = Wallet.objects.bulk_create(
        Wallet(id=derived_id(subledger.id, "wallet"), subledger=subledger.id, player=name)
        for subledger, name in zip(subledgers, players, strict=True)
    )
    new_lot = partial(Lot, paid=False, credits=CREDITS_EACH, remaining=CREDITS_EACH)
    Lot.objects.bulk_create(new_lot(subledger=wallet.subledger, origin=wallet.id) for wallet in wallets)
    grants = (
        (wallet, Move(wallet.account(Code.GRANTED), wallet.account(Code.FREE), CREDITS_EACH)) for wallet in wallets
    )
    post_all(tx, (Posting("grant", wallet.id, CREDITS, [move]) for wallet, move in grants), clock.now())


def book_plans(how_many: int, check_in: date) -> None:
    """Each has one charge, due at 09:00 UTC two days before check-in."""
    merchant, parts = Merchant.objects.get(pk=NAME), [Part(percent="100", days_before_check_in=2)]
    for start in range(0, how_many, 100):
        bookings = [uuid4().hex[:12] for _ in range(min(100, how_many - start))]
        with locking(*map(booking_subledger, bookings)) as tx:
            for booking in bookings:
                terms = Terms(booking, NAME, 20_000, "EUR", Card(f"tok_ok-{booking}"), check_in, "UTC", parts)
                plans.create(tx, random_id(booking_subledger(booking).id), terms, merchant, CardCheck())


def audit() -> Result:
    def check() -> None:
        if broken := {statement: rows for statement, rows in run_checks().items() if rows}:
            sys.exit(f"The audit failed: {broken}")

    say("Auditing")
    return Result(f"A clean audit of {Entry.objects.count():,} entries", seconds_for(check), "s")
