import pytest
from django.db.models import F

from core.invariants import run_checks
from tests.wallets.player import FIGURES
from wallets.models import Lot, Purchase, Spend


def test_each_line_shows_the_wallet_after_it_whatever_the_page_size(world, player):
    first = player.buy(bonus=100)
    player.grant(50, hours=1)
    world.advance(hours=2)
    player.spend(800)
    player.refund_item(player.spend(20, item="hat"))
    player.refund_card(player.buy(credits=200))
    player.charge_back(first)

    lines = player.history()
    assert [(line["kind"], line["amount"], *(line[name] for name in FIGURES)) for line in lines] == [
        ("purchase", 1100, 1100, 1000, 100, 0, 0),
        ("grant", 50, 1150, 1000, 150, 0, 0),
        ("expiry", -50, 1100, 1000, 100, 0, 0),
        ("spend", -800, 300, 300, 0, 0, 0),
        ("spend", -20, 280, 280, 0, 0, 0),
        ("item_refund", 20, 300, 300, 0, 0, 0),
        ("purchase", 200, 500, 500, 0, 0, 0),
        ("refund_parked", -200, 300, 300, 0, 200, 0),
        ("card_refund", 0, 300, 300, 0, 0, 0),
        ("chargeback", -1000, -700, 300, 0, 0, 1000),
        ("chargeback", -100, -800, 300, 0, 0, 1100),
        ("debt_repaid", 0, -800, 0, 0, 0, 800),
    ]
    assert (lines[0]["cause"], lines[5]["item"]) == (first["id"], "hat")
    assert player.history(limit=1) == player.history(limit=4) == player.history(limit=5) == lines


def test_new_lines_do_not_disturb_the_pages_that_follow(world, player):
    for credits in (1, 2, 4):
        player.grant(credits)
    link = world.get("wallets/p1/history?limit=1")["next"]
    player.spend(5)
    assert [line["balance"] for line in world.all_pages(link)] == [3, 1]
    world.grant(1, "p2")
    assert world.get(link.replace("/p1/", "/p2/"))["field"] == "cursor"


@pytest.mark.parametrize(
    ("model", "damage", "statement"),
    [
        (Lot, {"remaining": F("remaining") - 1}, "A wallet's accounts"),
        (Purchase, {"credits": 999}, "A purchase is credited"),
        (Spend, {"status": "refunded"}, "Every spend is debited"),
    ],
)
def test_the_audit_notices_a_wallet_that_was_tampered_with(world, model, damage, statement):
    world.audit_at_end = False
    world.buy()
    world.spend(10)
    model.objects.update(**damage)
    assert any(broken.startswith(statement) for broken, rows in run_checks().items() if rows)
