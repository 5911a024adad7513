"""Whatever changes many lots takes the statements of a few, so that the wallet's lock is soon free."""

from contextlib import contextmanager
from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext

from core.db.transaction import locking
from core.ids import random_id
from core.models import Subledger
from ledger.models import Entry
from tests.transactions import wallet_of
from tests.wallets.test_reports import write_off
from wallets import services, spends
from wallets.models import Spend, Wallet

GRANTS = 1000
PURCHASES = 12


def grant(player, credits, expires_at=None, *, times=1):
    with locking(Subledger.of(wallet_of(player.name).id)) as tx:
        wallet = tx.get(Wallet, wallet_of(player.name).id)
        for _ in range(times):
            services.grant(tx, player.name, random_id(wallet.subledger), credits, "Daily gift", expires_at)


def refund_item(spent):
    with locking(Subledger.of(spent["id"])) as tx:
        record = tx.get(Spend, spent["id"])
        spends.refund(tx, wallet_of(spent["player"]), record, "Asked")


@contextmanager
def few_statements():
    with CaptureQueriesContext(connection) as statements:
        yield
    assert 0 < sum("wallets_lot" in statement["sql"] for statement in statements) <= 10
    assert len(statements) <= 25


def test_grants_that_lapse_together_each_get_their_posting_and_their_event(world, player):
    player.buy()
    grant(player, 1, world.now + timedelta(hours=1), times=GRANTS)
    world.set_clock(world.now + timedelta(hours=2))
    with few_statements():
        world.run_job("expire_lots")

    grants = sorted(event["data"]["id"] for event in world.events("credits.granted"))
    expired = Entry.objects.filter(account="expired", amount=1)
    assert sorted(str(entry.cause) for entry in expired) == grants
    assert sorted(event["data"]["id"] for event in world.events("credits.expired")) == grants
    assert (len({entry.posting for entry in expired}), player.holds) == (GRANTS, {"paid": 1000})


def test_an_item_goes_back_to_a_thousand_lots(player):
    player.buy()
    grant(player, 1, times=GRANTS)
    spent = player.spend(GRANTS + 300)
    with few_statements():
        refund_item(spent)
    assert player.lots == [1000] + [1] * GRANTS


def test_a_thousand_lots_cover_a_debt_and_get_their_credits_back(world, player):
    bought, spent = player.buy(), player.spend(1000)
    grant(player, 1, times=GRANTS)
    player.charge_back(bought)
    assert player.holds == {}
    with few_statements():
        refund_item(spent)
    assert player.lots == [0] + [1] * GRANTS


def test_many_debts_are_repaid_written_off_and_recovered_together(player):
    bought = [player.buy(credits=10) for _ in range(PURCHASES)]
    spent = player.spend(10 * PURCHASES)
    for purchase in bought:
        player.charge_back(purchase)
    with few_statements():
        grant(player, 60)
    assert player.holds == {"debt": 60}
    with few_statements():
        write_off()
    with few_statements():
        refund_item(spent)
    assert player.holds == {"free": 60}
