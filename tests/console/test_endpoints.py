import json
from datetime import timedelta

import pytest

from core.api.clients import issue_key
from core.events import deliveries
from core.models import Client, Delivery, Endpoint, Event
from tests.console.test_operations import alarms
from tests.core.test_events import receiver
from tests.factories import ClientFactory, EndpointFactory, MerchantFactory


def two_merchants_are_paid(world):
    MerchantFactory(id="other")
    payments = world.pay(), world.pay(merchant="other")
    world.grant(5)
    world.advance()
    return payments


def received(server):
    events = [json.loads(body) for _, body in server.received]
    return {(event["type"], event["data"].get("merchant")) for event in events}


@pytest.mark.parametrize("held_by", ["a switch", "refusals"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"merchant": "shop"}, ("payment.captured", "shop")),
        ({"type_prefixes": "credits."}, ("credits.granted", None)),
    ],
)
def test_a_narrowed_endpoint_gets_only_its_own_of_the_queued_events(world, operator, held_by, change, expected):
    with receiver(status=500) as server:
        endpoint = EndpointFactory(url=server.url, active=held_by == "refusals")
        two_merchants_are_paid(world)
        server.status, server.received = 200, []

        operator.open(Endpoint, endpoint.pk).click("Edit endpoint").confirm(active="on", **change)
        world.advance()

    assert received(server) == {expected}
    assert (alarms(), operator.open(Delivery).text.count("Dropped")) == ({}, 2)


def test_a_narrowed_endpoint_gets_no_replay_of_anothers_event(world, operator):
    with receiver() as server:
        EndpointFactory(url=server.url)
        two_merchants_are_paid(world)
        server.received = []
        Endpoint.objects.update(merchant="shop")

        others = Delivery.objects.get(event__merchant="other")
        for page in (operator.open(Delivery, others.pk), operator.open(Event, others.event_id)):
            assert "No endpoint takes this event" in page.click("Replay")
        deliveries.replay(Delivery.objects.all())
        world.advance()

    assert received(server) == {("payment.captured", "shop")}


@pytest.mark.parametrize(("active", "days_kept"), [(False, 30), (True, 60)])
def test_an_endpoint_that_takes_nothing_keeps_events_only_for_a_time(world, active, days_kept):
    with receiver(status=500) as server:
        EndpointFactory(url=server.url, active=active)
        world.grant(5)
        world.advance()
    kept = []
    for days in (days_kept - 1, 2):
        world.set_clock(world.now + timedelta(days=days))
        world.run_job("prune")
        kept.append((Event.objects.count(), Delivery.objects.count()))

    assert kept == [(1, 1), (0, 0)]


def test_a_removed_endpoint_gets_nothing_more_and_holds_nothing_back(world, operator, support):
    with receiver(status=500) as server:
        endpoint = EndpointFactory(url=server.url)
        world.grant(5)
        world.advance()
        form = operator.open(Endpoint, endpoint.pk).click("Remove endpoint")
        assert (alarms(), support.open(form.url).http) == ({"undelivered_events": 1}, 403)

        assert "Done. Removes the endpoint at 127.0.0.1" in form.confirm()
        world.grant(5)
        world.advance(hours=1)

    assert (len(server.received), alarms(), server.url in operator.open(Endpoint)) == (1, {}, False)
    assert "Dropped 127.0.0.1 (removed)" in operator.open(Delivery)
    assert "No endpoint takes this event" in operator.open(Delivery, Delivery.objects.get().pk).click("Replay")
    world.set_clock(world.now + timedelta(days=31))
    world.run_job("prune")
    assert not Event.objects.exists()


def test_a_client_that_is_narrowed_loses_the_rest_at_once(world, operator):
    _, others = two_merchants_are_paid(world)
    key = issue_key(client := ClientFactory())
    second_page = world.get("events?limit=1", api_key=key)["next"].replace("limit=1", "limit=100")
    paths = [f"payments/{others['id']}", "wallets/p1", "merchants/shop"]
    assert [world.get(path, api_key=key).http for path in paths] == [200, 200, 200]

    form = operator.open(Client, client.pk).click("Edit client")
    form.confirm(merchant="shop", scopes=["events", "payments", "wallets"])

    assert [world.get(path, api_key=key).http for path in paths] == [404, 403, 403]
    assert world.get(second_page, api_key=key)["results"] == []
    assert [payment["merchant"] for payment in world.get("payments", api_key=key)["results"]] == ["shop"]
