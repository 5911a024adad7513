from datetime import UTC, datetime

import pytest

from core.db.transaction import locking
from core.models import Subledger
from core.refusals import Refused
from tests.factories import PackFactory
from tests.transactions import wallet_of
from tests.world import at_once
from wallets import services, valuation
from wallets.models import Wallet


def liability(world, dates=""):
    """The figures that are not zero, by holding and currency."""
    return {
        (row["holding"], row["currency"]): {name: cell for name, cell in row.items() if cell and type(cell) is int}
        for row in world.all_pages(f"reports/wallet-liability?{dates}")
    }


def write_off():
    with locking(Subledger.of(wallet_of("p1").id)) as tx:
        wallet = tx.get(Wallet, wallet_of("p1").id)
        return services.write_off_debt(tx, wallet, "Gone for a year")


def test_the_liability_rolls_forward_with_paid_and_free_credits_apart(world):
    world.buy(player="early")
    world.advance(days=1)
    purchase = world.buy(credits=500, bonus_credits=50)
    world.grant(30, "p2", expires_at="2027-01-05T13:00:00Z")
    world.spend(100)
    world.post(f"wallets/p1/spends/{world.spend(10)['id']}/refund", {"reason": "Broken"})
    world.post(f"wallets/p1/purchases/{purchase['id']}/refund", {"reason": "Asked"})
    charged_back = world.buy(player="p3", credits=200)
    world.spend(120, "p3")
    world.dispute(charged_back["payment"], 1000)
    world.advance(hours=2)

    rows = liability(world, "from=2027-01-05")
    assert rows["total", "credits"] == {
        **{"opening": 1000, "sold": 700, "granted": 80, "item_refunds": 10, "spent": -230, "expired": -30},
        **{"card_refunds": -450, "chargebacks": -80, "closing": 1000},
    }
    assert rows["free", "credits"] == {"granted": 80, "card_refunds": -50, "expired": -30}
    assert rows["debt", "credits"] == {"chargebacks": -120, "closing": -120}
    assert rows["paid_value", "EUR"] == {
        **{"opening": 1000, "sold": 2000, "item_refunds": 20, "spent": -820},
        **{"card_refunds": -800, "chargebacks": -400, "closing": 1000},
    }


def test_credits_move_to_revenue_at_the_price_paid_and_on_the_day_that_they_were_spent(world):
    world.buy(prices={"EUR": 999})
    pack = PackFactory(prices={"USD": 500})
    world.post("wallets/p1/purchases", {"pack": pack.id, "currency": "USD", "card": world.card()})
    world.grant(50)
    world.spend(450)
    world.set_clock(datetime(2027, 2, 1, tzinfo=UTC))
    world.spend(700)
    world.set_clock(datetime(2027, 3, 1, tzinfo=UTC))

    january, february = liability(world, "to=2027-01-31"), liability(world, "from=2027-02-01&to=2027-02-28")
    assert january["paid_value", "EUR"] == {"sold": 999, "spent": -399, "closing": 600}
    assert february["paid_value", "EUR"] == {"opening": 600, "spent": -600}
    assert february["paid_value", "USD"] == {"opening": 500, "spent": -50, "closing": 450}


def test_spends_are_valued_once_however_many_valuations_run_beside_them(world):
    world.buy(prices={"EUR": 999})
    at_once(
        lambda: [world.spend(7) for _ in range(20)],
        *[lambda: [valuation.catch_up() for _ in range(10)]] * 2,
    )
    assert liability(world)["paid_value", "EUR"] == {"sold": 999, "spent": -139, "closing": 860}


def test_a_debt_is_listed_by_age_and_stays_written_off(world):
    purchase = world.buy()
    world.spend(700)
    dispute = world.dispute(purchase["payment"], 1000)
    world.advance(days=3)
    [row] = world.all_pages("reports/wallet-debts")
    assert (row["player"], row["days"], row["debt"]) == ("p1", 3, 700)

    world.advance(days=1)
    assert write_off() == 700
    with pytest.raises(Refused, match="owes nothing"):
        write_off()
    world.end_dispute(dispute, "lost")
    world.grant(5)

    assert world.wallet().pick("balance", "debt", "blocked") == (5, 0, False)
    assert world.all_pages("reports/wallet-debts") == []
    [row] = world.all_pages("reports/wallet-debts?as_of=2027-01-06")
    assert (row["days"], row["debt"]) == (2, 700)


def test_an_item_refund_after_a_write_off_recovers_it_and_gives_the_player_nothing(world):
    purchase = world.buy()
    spend = world.spend(700)
    dispute = world.dispute(purchase["payment"], 1000)
    write_off()
    world.post(f"wallets/p1/spends/{spend['id']}/refund", {"reason": "Broken"})

    assert world.wallet().pick("balance", "debt") == (0, 0)
    assert "write_offs" not in {row["account"] for row in world.all_pages("reports/trial-balance")}
    world.end_dispute(dispute, "won")
    assert world.wallet().pick("paid", "debt") == (1000, 0)


def test_winning_after_a_write_off_returns_only_the_credits_that_were_taken(world):
    purchase = world.buy()
    world.spend(700)
    dispute = world.dispute(purchase["payment"], 1000)
    write_off()
    world.end_dispute(dispute, "won")

    assert world.wallet().pick("balance", "debt") == (300, 0)
    assert "write_offs" not in {row["account"] for row in world.all_pages("reports/trial-balance")}
