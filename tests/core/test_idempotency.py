from datetime import timedelta

from core.api.clients import issue_key
from core.models import Request
from payments.operations import runner
from tests.factories import ClientFactory


def test_a_repeat_gets_the_first_reply_even_after_the_record_has_moved_on(world):
    first = world.hold(key="k")
    world.on(first, "captures", 1000)
    again = world.hold(key="k")

    assert (first.http, first.replayed, again.http, again.replayed) == (201, False, 201, True)
    assert again == first


def test_a_decline_is_replayed_without_asking_the_provider_again(world):
    first = world.pay(token="tok_retry_twice", key="k")
    repeats = [world.pay(token="tok_retry_twice", key="k") for _ in range(3)]

    assert first["status"] == "declined"
    assert repeats == [first] * 3
    assert world.moved() == []


def test_a_refusal_is_remembered_when_it_would_now_fit(world):
    payment = world.hold(700)
    assert world.on(payment, "captures", 900, key="a")["code"] == "exceeds_hold"
    assert world.on(payment, "increments", 400).pick("status", "authorized") == ("succeeded", 1100)

    again = world.on(payment, "captures", 900, key="a")
    assert (again["code"], again.replayed) == ("exceeds_hold", True)
    assert world.on(payment, "captures", 1100, key="b") == world.on(payment, "captures", 1100, key="b")
    assert world.on({"id": "nothing"}, "captures", 5)["code"] == "no_authorization"
    assert world.on(payment, "captures", 0)["code"] == "invalid"
    world.advance()
    assert world.moved() == [("capture", 1100)]


def test_a_key_with_another_request_is_refused(world):
    world.pay(1000, key="k")
    world.post("wallets/p1/grants", {"credits": 50}, key="k")
    world.spend(10, key="spent")

    for reply in (
        world.pay(1001, key="k"),
        world.spend(10, key="k"),
        world.spend(11, key="spent"),
        world.post("wallets/p1/grants", {"credits": 50}, key="spent"),
    ):
        assert (reply.http, reply["code"], reply.replayed) == (422, "idempotency_key_reused", False)
    assert world.wallet()["balance"] == 40


def test_the_key_that_made_a_payment_is_still_free_for_its_capture(world):
    payment = world.hold(1000, key="order-1")
    assert world.on(payment, "captures", 600, key="order-1")["captured"] == 600
    assert world.hold(1000, key="order-1").replayed


def test_a_key_belongs_to_its_client_and_outlives_the_api_key(world):
    first = world.pay(key="k")
    world.key = issue_key(world.client)
    assert world.pay(key="k")["id"] == first["id"]
    world.key = issue_key(ClientFactory())
    assert world.pay(key="k")["id"] != first["id"]


def test_a_missing_key_is_refused_and_bad_input_leaves_the_key_usable(world):
    assert world.pay(key=None).pick("status", "code") == (400, "idempotency_key_missing")
    assert world.pay(key="k", merchant="nobody").pick("status", "field") == (400, "merchant")
    assert world.pay(key="k")["status"] == "captured"


def test_a_repeat_of_a_processing_request_shows_the_record_as_it_stands(world):
    assert world.pay(token="tok_lost_request", key="k")["status"] == "processing"
    assert world.pay(token="tok_lost_request", key="k")["status"] == "processing"
    world.advance(minutes=1)
    assert world.pay(token="tok_lost_request", key="k")["status"] == "captured"


def test_a_request_that_died_holds_its_key_only_briefly(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(runner.run_operations, "run", lambda ids: 1 / 0)
        assert world.pay(key="k").pick("status", "retryable") == (500, True)
    assert world.pay(key="k")["code"] == "idempotency_key_in_use"
    world.advance(minutes=1)

    assert world.pay(key="k")["status"] == "captured"
    assert world.moved() == [("capture", 1000)]


def test_a_key_still_holds_after_its_reply_is_pruned(world):
    first = world.pay(key="k")
    world.grant(100)
    spend = world.spend(30, key="k")
    world.set_clock(world.now + timedelta(days=91))
    world.advance()
    assert not Request.objects.exclude(reply=None).exists()

    assert world.pay(key="k")["id"] == first["id"]
    assert world.spend(30, key="k") == spend
    assert (world.moved(), world.wallet()["balance"]) == ([("capture", 1000)], 70)


def test_a_client_that_is_bound_later_gets_no_stored_reply_about_another_merchant(world):
    def ask():
        return [world.pay(key="a").http, world.book(key="b").http, world.post("plans/b1/cancel", {}, key="c").http]

    assert ask() == [201, 201, 200]
    world.client.merchant = "another"
    world.client.save()
    assert ask() == [403, 403, 404]
