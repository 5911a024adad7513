import json
import re
import time
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from django.core.management import call_command
from django.test import Client as Browser
from drf_spectacular.validation import validate_schema

from config.reference.examples import example_bodies
from core import limits
from core.api.clients import issue_key
from core.models import ApiKey, Event, Request
from core.refusals import Refused
from payments.models import Payment
from tests.core.test_openapi import operations
from tests.factories import ClientFactory, MerchantFactory


@pytest.mark.parametrize(
    ("change", "field"),
    [
        *[({"amount": amount}, "amount") for amount in (0, -1, 10.5, 100.0, "100", True, None, 2**63, 10**40, 49)],
        ({"currency": "XXY"}, "currency"),
        ({"currency": "XXX"}, "currency"),
        ({"card": {"token": "4242424242424242"}}, "card.token"),
        ({"card": {"token": "4242 4242 4242 4242"}}, "card.token"),
        ({"card": {"token": "4242-4242-4242-4242"}}, "card.token"),
        ({"card": {"token": "tok_ok\n"}}, "card.token"),
        ({"card": {"token": "tok_ok", "number": "1"}}, "card.number"),
        ({"card": {"token": "tok_ok", "provider": "other"}}, "card.provider"),
        ({"card": {}}, "card.token"),
        ({"amout": 5}, "amout"),
        ({"reference": "a\0b"}, "reference"),
        ({"reference": "\ud800"}, "body"),
        ({"currency": "MGA", "amount": 100_050}, "amount"),
    ],
)
def test_bad_input_names_its_field_and_stores_nothing(quiet_world, change, field):
    reply = quiet_world.pay(**change)

    assert (reply.http, reply["code"], reply["field"]) == (400, "invalid", field)
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert "4242" not in reply["detail"]
    assert not Payment.objects.exists()
    assert not Request.objects.exists()


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b'{"merchant":' + b"[" * 100_000, b"null"])
def test_a_body_that_is_not_a_json_object_is_invalid(quiet_world, body):
    assert quiet_world.post("payments", body).pick("status", "code") == (400, "invalid")


def test_other_mistakes_are_problems_too(quiet_world):
    assert quiet_world.post("payments", b" " * 2**21)["code"] == "too_large"
    assert quiet_world.get("payments/")["code"] == "not_found"
    assert quiet_world.request("DELETE", "payments/x")["code"] == "method_not_allowed"
    assert quiet_world.get("wallets/a%00b")["field"] == "player"
    assert quiet_world.get("payments?cursor=x")["field"] == "cursor"
    assert quiet_world.get("payments?merchant=")["field"] == "merchant"
    assert quiet_world.get("payments?colour=red")["field"] == "colour"
    assert quiet_world.post("payments?dry_run=true", {})["field"] == "dry_run"
    assert quiet_world.pay(key="x" * 256)["field"] == "Idempotency-Key"


def routes(world):
    paths = world.get("openapi.json")["paths"]
    return [(method.upper(), re.sub(r"{\w+}", "x", path)[4:]) for path in paths for method in paths[path]]


def test_every_route_wants_a_key_in_force_with_its_scope(world):
    revoked = issue_key(ClientFactory())
    ApiKey.objects.filter(hint=revoked[-4:]).update(revoked_at=world.now)
    scopeless = issue_key(ClientFactory(scopes=[]))

    assert len(routes(world)) > 30
    for method, path in routes(world):
        assert world.request(method, path, api_key="").http == 401, path
        assert world.request(method, path, api_key=revoked).http == 401, path
        assert path == "sandbox/clock" or world.request(method, path, api_key=scopeless).http == 403, path


def test_a_bound_client_sees_and_moves_only_its_own_merchants_money(world):
    MerchantFactory(id="other")
    payment, _ = world.hold(), world.book()
    world.grant(10)
    world.key = issue_key(ClientFactory(merchant="other"))
    money = {"amount": 100, "currency": "EUR"}

    hidden = [world.payment(payment), world.plan(), world.get("merchants/shop"), world.post("plans/b1/cancel")]
    assert [reply.http for reply in hidden] == [404] * 4
    forbidden = [
        world.pay(),
        world.book(booking="b2"),
        world.wallet(),
        world.post("payouts", {"merchant": "shop"} | money),
        world.post("transfers", {"from": "shop", "to": "other"} | money),
        world.post("merchants/other/settings", {"fee_bps": 0}),
    ]
    assert [reply.http for reply in forbidden] == [403] * 6
    assert world.on(payment, "captures", 100)["code"] == "no_authorization"
    assert world.get("payments")["results"] == world.events() == []
    assert world.pay(merchant="other")["status"] == "captured"
    assert [event["data"]["merchant"] for event in world.events()] == ["other"]


def test_no_route_shows_or_changes_anything_for_a_client_of_another_merchant(world, records):
    MerchantFactory(id="other")
    world.pay(5000)
    world.advance(days=3)
    records["payout"] = world.post("payouts", {"merchant": "shop", "amount": 100, "currency": "EUR"})["id"]
    world.advance()
    events_before = Event.objects.count()
    browser = Browser(headers={"Authorization": f"Bearer {issue_key(ClientFactory(merchant='other'))}"})
    needed = {"merchant": "shop", "currency": "EUR", "account": "available", "month": "2026-12"}

    for name, (method, path, operation) in operations(world.get("openapi.json")).items():
        asked = [found for found in operation.get("parameters", []) if found["in"] == "query" and found.get("required")]
        url = f"{path.format(**records)}?{urlencode({found['name']: needed[found['name']] for found in asked})}"
        body = json.dumps(example_bodies("2027-06-01").get(name))
        reply = browser.generic(method.upper(), url, body, headers={"Idempotency-Key": name})
        text = reply.getvalue().decode()
        if reply.status_code == 200:
            assert method == "get", name
            assert not re.search(r"shop|example|booking-1|player-1|EUR", text), name
        else:
            assert json.loads(text)["code"] in ("forbidden", "not_found", "no_authorization"), name
    assert Event.objects.count() == events_before


def test_a_flood_gets_429_and_leaves_the_key_usable(world, settings):
    settings.CLIENT_REQUESTS_PER_SECOND = 1
    world.get("payments")
    refused = world.pay(key="k")
    assert (refused.http, refused.headers["Retry-After"]) == (429, "1")
    settings.CLIENT_REQUESTS_PER_SECOND = 0
    assert world.pay(key="k").replayed is False


def test_a_high_rate_admits_a_whole_second_of_calls_and_then_no_more_than_the_rate(world):
    started, admitted = time.monotonic(), 0
    with suppress(Refused):
        while admitted < 100_000:
            limits.admit("busy", 1000)
            admitted += 1
    assert 1000 <= admitted <= 1000 * (1 + time.monotonic() - started)


def test_a_key_is_stored_only_as_its_hash(world, capsys):
    call_command("issue_key", "game", "--scopes", "wallets")
    key = capsys.readouterr().out.strip()

    assert key not in str(list(ApiKey.objects.values()))
    assert (world.get("wallets/nobody", api_key=key).http, world.get("plans/b1", api_key=key).http) == (404, 403)


def test_the_openapi_description_is_valid_and_whole(quiet_world):
    description = quiet_world.get("openapi.json")
    validate_schema(dict(description))
    assert set(re.findall(r"#/components/schemas/([^']+)", str(description))) <= set(
        description["components"]["schemas"]
    )


def test_paging_shows_each_row_once_when_all_share_one_time(world):
    ids = {world.pay(10**8)["id"] for _ in range(25)}
    Payment.objects.update(created_at=world.now)
    assert sorted(row["id"] for row in world.all_pages("payments?limit=10")) == sorted(ids)
