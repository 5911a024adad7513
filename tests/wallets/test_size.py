"""Cost is counted in the rows and pages that PostgreSQL reads, which do not depend on the machine's load."""

from uuid import uuid4

from django.db import connection

from core.db.transaction import Transaction, locking
from core.ids import random_id
from core.models import Subledger
from core.money import CREDITS
from ledger.chart import Code
from ledger.models import Balance
from ledger.services import Move, Posting, post_all
from tests.transactions import book, wallet_of
from wallets import spends, valuation
from wallets.models import Lot, Spend

READ_SO_FAR = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)), sum(pg_stat_get_xact_blocks_fetched(oid))
                 FROM pg_class WHERE relnamespace = 'public'::regnamespace"""


def add_lots(player, count):
    wallet = wallet_of(player)
    lots = [Lot(subledger=wallet.subledger, origin=uuid4(), paid=False, credits=1, remaining=1) for _ in range(count)]
    Lot.objects.bulk_create(lots)
    move = Move(wallet.account(Code.GRANTED), wallet.account(Code.FREE), count)
    book("grant", random_id(wallet.subledger), CREDITS, move)


def spend(world, player, *prices):
    answers = spends.spend([(world.client.pk, spends.Order(player, "sword", price, uuid4().hex)) for price in prices])
    assert [answer.outcome.price for answer in answers] == list(prices)


def cost_of(action, *arguments):
    """Rows, and pages. An argument of `Transaction` stands for the open one."""
    with locking() as tx, connection.cursor() as cursor:
        before = cursor.execute(READ_SO_FAR).fetchone()
        action(*(tx if argument is Transaction else argument for argument in arguments))
        after = cursor.execute(READ_SO_FAR).fetchone()
    return [int(now - then) for now, then in zip(after, before, strict=True)]


def test_a_wallet_with_thousands_of_lots_and_entries_spends_as_cheaply_as_a_new_one(on_one_server, world):
    for player in ("old", "new"):
        world.grant(10, player)
    add_lots("old", 5000)
    for _ in range(4):
        spend(world, "old", *[1] * 500)  # Empties 2,000 lots, and writes 4,000 entries.
    connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have, in a wallet's long life.
    for player in ("old", "new"):
        spend(world, player, 1)

    (old_rows, old_pages), (new_rows, new_pages) = (cost_of(spend, world, player, 1) for player in ("old", "new"))
    assert 0 < old_rows <= new_rows + 20  # PL/pgSQL fetches ten lots ahead.
    assert 0 < old_pages <= new_pages * 1.5


def test_a_spend_across_ten_times_the_lots_costs_about_ten_times_as_much(on_one_server, world):
    costs = []
    for player, count in (("few", 300), ("many", 3000)):
        world.grant(1, player)
        add_lots(player, count)
        costs.append(cost_of(spend, world, player, count))
    assert all(many <= 15 * few for few, many in zip(*costs, strict=True))


def test_an_item_refund_reads_none_of_the_lots_that_are_used_up(on_one_server, world):
    world.buy()
    spent, wallet = Spend.with_id(world.spend(1)["id"]).get(), wallet_of("p1")
    used_up = {"subledger": wallet.subledger, "paid": True, "credits": 1, "remaining": 0}
    Lot.objects.bulk_create(Lot(origin=uuid4(), **used_up) for _ in range(2000))
    connection.cursor().execute("ANALYZE wallets_lot")
    valuation.catch_up()

    def refund(tx):
        tx.lock(Subledger.of(wallet.id))
        spends.refund(tx, wallet, tx.get(Spend, spent.id), "Asked")

    rows, _ = cost_of(refund, Transaction)
    Lot.objects.filter(**used_up).delete()  # They have no entries behind them.
    assert 0 < rows < 200


def test_postings_that_go_both_ways_read_no_other_balances(on_one_server, world):
    def in_and_out(tx):
        wallet = wallet_of("p1")
        tx.lock(Subledger.of(wallet.id))
        move = Move(wallet.account(Code.GRANTED), wallet.account(Code.FREE), 1)
        post_all(tx, [Posting("test", wallet.id, CREDITS, [each]) for each in (move, move.reversed())], world.now)

    world.grant(1)
    cost_of(in_and_out, Transaction)  # The plan is made now, while the table is tiny.
    others = [Balance(subledger=number, account="free", currency=CREDITS, balance=0) for number in range(2000)]
    Balance.objects.bulk_create(others)
    rows, _ = cost_of(in_and_out, Transaction)
    assert 0 < rows < 200
