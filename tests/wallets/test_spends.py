import socket
from collections import Counter
from datetime import timedelta
from functools import partial

from core.api.clients import issue_key
from core.models import Request
from tests.factories import ClientFactory
from tests.world import at_once
from wallets.models import Lot, Spend


def batch(world, *asked):
    orders = [
        {"player": player, "item": "sword", "expected_price": price, "idempotency_key": key}
        for player, price, key in asked
    ]
    return world.post("spends/batch", {"spends": orders}, key=None)


def outcomes(reply):
    return [result.get("code", result.get("balance")) for result in reply["results"]]


def test_free_credits_go_first_by_expiry_and_then_paid_ones_by_age(player):
    player.buy(credits=100, bonus=10)
    player.grant(20, days=9)
    player.buy(credits=200)
    player.grant(30, days=3)
    after = []
    for price in (31, 20, 10, 100):
        player.spend(price)
        after.append(player.lots)
    assert after == [[100, 10, 19, 200, 0], [100, 9, 0, 200, 0], [99, 0, 0, 200, 0], [0, 0, 0, 199, 0]]


def test_racing_spends_never_overspend(world, player):
    player.buy(credits=60, bonus=40)
    replies = at_once(*[lambda: player.spend(30)] * 10)
    assert Counter(reply.get("code") for reply in replies) == {None: 3, "insufficient_credits": 7}
    assert sorted(reply["balance"] for reply in replies if reply.http == 201) == [10, 40, 70]
    assert (player.holds, player.lots) == ({"paid": 10}, [10, 0])
    assert len(world.events("spend.created")) == 3


def test_a_key_keeps_its_first_answer_and_belongs_to_its_client_and_player(world, player):
    assert player.spend(30, key="early")["code"] == "insufficient_credits"
    assert player.wallet.http == 404
    player.grant(100)
    world.grant(100, "p2")
    refused = player.spend(30, key="early")
    assert (refused.http, refused["code"], refused.replayed) == (409, "insufficient_credits", True)

    first = player.spend(30, key="k")
    player.report(first, "failed")
    assert player.spend(30, key="k") == first
    assert player.spend(31, key="k").http == player.spend(30, item="axe", key="k").http == 422
    assert player.spend(40, key="k", api_key=issue_key(ClientFactory()))["balance"] == 60
    assert world.spend(50, "p2", key="k")["balance"] == 50


def test_a_spend_and_any_other_request_to_its_wallet_cannot_share_a_key(world, player):
    def grant(key):
        return world.request("POST", "wallets/p1/grants", {"credits": 100}, key=key)

    assert grant("granted").http == 201
    spent = player.spend(30, key="spent")
    assert player.spend(30, key="granted")["code"] == grant("spent")["code"] == "idempotency_key_reused"
    assert (player.spend(30, key="spent"), player.holds) == (spent, {"free": 70})


def test_a_refusal_and_a_spend_that_race_for_a_key_cannot_both_have_it(world, player):
    world.grant(100)
    for key in "abcde":
        refusal, spend = at_once(
            partial(world.post, "wallets/p1/spends/none/refund", {"reason": "Asked"}, key=key),
            partial(player.spend, 1, key=key),
        )
        assert (refusal.http, spend.http) in [(404, 422), (422, 201)]


def test_a_refusal_is_still_replayed_after_pruning(world, player):
    player.spend(30, key="k")
    player.grant(100)
    world.set_clock(world.now + timedelta(days=91))
    assert world.run_job("prune")
    assert (player.spend(30, key="k")["code"], player.holds) == ("insufficient_credits", {"free": 100})


def test_a_price_that_is_not_a_positive_integer_is_invalid(player):
    player.grant(100)
    for price in (10.5, 0, -1, 2**63, "10", True, None):
        assert player.spend(price, key="k").pick("code", "field") == ("invalid", "expected_price")
    assert player.spend(10, key=None)["code"] == "idempotency_key_missing"
    assert player.spend(10, key="k")["balance"] == 90


def test_a_pushed_price_is_the_only_one_accepted(world, player):
    player.grant(100)
    world.request("PUT", "items/sword", {"price": 30})
    assert [player.spend(price).get("code") for price in (29, 31, 30)] == ["price_changed", "price_changed", None]
    world.request("PUT", "items/sword", {"price": None})
    assert player.spend(29)["balance"] == 41


def test_a_flood_is_stopped_before_the_database_and_only_for_its_player(world, player, settings):
    settings.PLAYER_SPENDS_PER_SECOND, settings.PLAYER_SPEND_BURST = 0.01, 2
    player.grant(100)
    world.grant(100, "p2")
    replies = [player.spend(1, key=key) for key in "abc"]
    assert [reply.http for reply in replies] == [201, 201, 429]
    assert 1 <= int(replies[2].headers["Retry-After"]) <= 100
    assert outcomes(batch(world, ("p1", 1, "d"), ("p2", 1, "d"), ("p2", 1, "e"))) == ["rate_limited", 99, 98]
    assert (Spend.objects.count(), Request.objects.filter(key__in="cd").count()) == (4, 0)

    world.lose_messages()
    assert player.spend(1, key="c")["balance"] == 97


def test_spends_go_on_while_redis_is_down(world, player, settings):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # Ours, and never listening.
        settings.REDIS_URL = f"redis://127.0.0.1:{deaf.getsockname()[1]}"
        assert player.buy()["status"] == "credited"
        assert player.spend(10)["balance"] == 990
        assert outcomes(batch(world, ("p1", 10, "k"))) == [980]


def test_a_batch_judges_each_spend_in_order(world, player):
    player.grant(100)
    world.grant(10, "p2")
    single = player.spend(10, key="single")
    spends = [
        ("p1", 60, "a"),
        ("p2", 10, "a"),
        ("p1", 60, "b"),
        ("p1", 60, "a"),
        ("p1", 5, "a"),
        ("nobody", 1, "a"),
        ("p1", 10, "single"),
        ("p1", 30, "c"),
    ]
    reply = batch(world, *spends)
    short = "insufficient_credits"
    assert (reply.http, outcomes(reply)) == (200, [30, 0, short, 30, "idempotency_key_reused", short, 90, 0])
    assert (reply["results"][3], reply["results"][6]) == (reply["results"][0], single)
    assert batch(world, *spends) == reply
    assert player.spend(60, key="a") == reply["results"][0]
    assert [event["data"]["price"] for event in world.events("spend.") if event["data"]["player"] == "p1"] == [
        10,
        60,
        30,
    ]


def test_the_spends_of_a_batch_go_on_through_the_lots_where_the_last_one_stopped(world, player):
    for credits in (10, 5, 20):
        player.grant(credits)
    world.grant(8, "p2")
    spends = [("p1", 4, "a"), ("p2", 3, "a"), ("p1", 6, "b"), ("p1", 7, "c"), ("p2", 2, "b"), ("p1", 1, "d")]
    assert outcomes(batch(world, *spends)) == [31, 5, 25, 18, 3, 17]
    assert list(Lot.objects.order_by("created_at").values_list("remaining", flat=True)) == [0, 0, 17, 3]


def test_a_batch_holds_up_to_a_thousand_spends_and_is_refused_whole_for_bad_input(world, player):
    player.grant(999)
    spends = [("p1", 1, str(number)) for number in range(1001)]
    assert batch(world, *spends)["field"] == "spends"
    assert batch(world, spends[0], ("p1", 0, "x"))["field"] == "spends[1].expected_price"
    assert (batch(world)["results"], player.holds) == ([], {"free": 999})
    assert outcomes(batch(world, *spends[:1000])) == [*range(998, -1, -1), "insufficient_credits"]


def test_batches_in_opposite_orders_neither_deadlock_nor_spend_twice(world):
    players = [f"p{number}" for number in range(12)]
    for name in players:
        world.grant(10, name)
    spends = [(name, 3, "k") for name in players]
    forwards, backwards = at_once(lambda: batch(world, *spends), lambda: batch(world, *spends[::-1]))
    assert forwards["results"] == backwards["results"][::-1]
    assert {world.wallet(name)["balance"] for name in players} == {7}


def test_a_frozen_wallet_refuses_spends_and_purchases_but_takes_refunds(world, player):
    bought, spent = player.buy(), player.spend(400)
    assert player.freeze().pick("frozen", "blocked") == (True, True)
    assert player.spend(1)["code"] == player.buy()["code"] == "wallet_blocked"
    assert player.refund_item(spent).http == 200
    assert player.refund_card(bought)["refunded"] == 1000
    player.grant(5)
    assert player.freeze(False)["blocked"] is False
    assert player.spend(1)["balance"] == 4
    assert [event["type"] for event in world.events("wallet.")] == ["wallet.frozen", "wallet.unfrozen"]
