from urllib.parse import quote

import pytest

from sandbox.client import SandboxClient
from sandbox.inventory import Inventory
from tests.wallets.player import Player
from tests.world import at_once


def test_a_failed_delivery_returns_the_credits_once_to_their_lots(world, player):
    player.buy(credits=100)
    player.grant(30, days=5)
    spent = player.spend(50)
    player.buy(credits=200)
    replies = at_once(*[lambda: player.report(spent, "failed")] * 4)
    assert [(reply.http, reply["status"]) for reply in replies] == [(200, "refunded")] * 4
    assert (player.holds, player.lots) == ({"paid": 300, "free": 30}, [100, 30, 200])
    [event] = world.events("spend.refunded")
    assert event["data"] == {
        "id": spent["id"],
        "player": "p1",
        "item": "sword",
        "price": 50,
        "reason": "delivery_failed",
    }


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("delivered", {"delivered": "delivered", "consumed": "consumed", "failed": "already_delivered"}),
        ("consumed", {"delivered": "consumed", "consumed": "consumed", "failed": "already_delivered"}),
        ("failed", {"delivered": "already_refunded", "consumed": "already_refunded", "failed": "refunded"}),
    ],
)
def test_a_second_report_moves_no_credits(player, first, then):
    player.grant(30)
    for second, outcome in then.items():
        spent = player.spend(10)
        player.report(spent, first)
        reply = player.report(spent, second)
        assert reply.get("code", reply["status"]) == outcome
    assert player.wallet["balance"] == (30 if first == "failed" else 0)


def test_only_the_report_that_moves_credits_needs_a_key(player):
    player.grant(10)
    spent = player.spend(10)
    assert player.report(spent, "failed", key=None)["code"] == "idempotency_key_missing"
    assert player.report(spent, "delivered", key=None)["status"] == "delivered"


def test_an_item_is_refunded_once_however_the_requests_race(world, player):
    player.grant(100)
    spent = player.spend(60)
    replies = at_once(*[lambda: player.refund_item(spent)] * 3, lambda: player.report(spent, "failed"))
    assert {reply.get("code") for reply in replies} == {None, "already_refunded"}
    assert (player.holds, len(world.events("spend.refunded"))) == ({"free": 100}, 1)


def test_a_consumed_item_is_refunded_only_with_the_override(player):
    player.grant(100)
    spent = player.spend(60)
    player.report(spent, "consumed")
    assert (player.refund_item(spent)["code"], player.holds) == ("item_consumed", {"free": 40})
    assert (player.refund_item(spent, even_if_consumed=True)["status"], player.holds) == ("refunded", {"free": 100})


def test_a_spend_with_no_report_is_listed_and_stays_in_the_feed(world, player):
    player.grant(100)
    waiting, delivered, failed = (player.spend(10) for _ in range(3))
    player.report(delivered, "delivered")
    player.report(failed, "failed")
    world.advance(minutes=59)
    assert world.all_pages("spends/undelivered") == world.events("spend.undelivered") == []

    world.advance(minutes=2)
    assert world.all_pages("spends/undelivered") == [waiting]
    assert len(world.events("spend.undelivered")) == 1
    world.advance(days=45)
    assert {(event["type"], event["data"]["id"]) for event in world.events("spend.")} == {
        ("spend.undelivered", waiting["id"])
    }
    player.report(waiting, "delivered")
    assert world.all_pages("spends/undelivered") == []


def test_the_example_inventory_grants_each_item_once(world, settings):
    settings.SANDBOX_URL, settings.SANDBOX_API_KEY = world.site_url, world.key
    player = Player(world, quote("ana#1?"))
    player.grant(100)
    sword, shield, dragon = (player.spend(10, item=f"demo-{item}") for item in ("sword", "shield", "dragon"))
    player.refund_item(shield)
    world.advance(hours=2)  # The feed now tells of the sword twice.

    inventory = Inventory(SandboxClient())
    for _ in range(2):
        inventory.cursor = ""
        inventory.catch_up()
    assert inventory.items == {sword["id"]: "demo-sword", shield["id"]: None, dragon["id"]: None}
    assert (player.holds, world.all_pages("spends/undelivered")) == ({"free": 90}, [])
