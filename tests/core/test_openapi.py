import re

import jsonschema_rs
import pytest
from django.conf import settings
from django.test import Client as Browser

from config.reference.examples import EXAMPLE_PARAMETERS, example_bodies
from config.reference.refusals import refusals_of


@pytest.fixture
def description(quiet_world):
    return dict(quiet_world.get("openapi.json"))


def operations(description):
    paths = description["paths"].items()
    return {found["operationId"]: (method, path, found) for path, by in paths for method, found in by.items()}


def check(description, holder, value):
    schema = holder["content"]["application/json"]["schema"]
    jsonschema_rs.validate(schema | {"components": description["components"]}, value, validate_formats=True)


def send_examples(world, description):
    made = {}
    assert example_bodies("").keys() == {
        name for name, (*_, found) in operations(description).items() if "requestBody" in found
    }
    for name in example_bodies(""):
        method, path, operation = operations(description)[name]
        if name == "create_payout":
            world.advance(days=3)
        if "{dispute}" in path:
            world.dispute(payment := world.pay(), 1000)
            made["dispute"] = world.payment(payment)["disputes"][0]["id"]
        body = operation["requestBody"]["content"]["application/json"]["example"]
        reply = world.request(method.upper(), path[4:].format(**EXAMPLE_PARAMETERS, **made), body)
        assert reply.http < 300, reply
        check(description, operation["responses"][str(reply.http)], dict(reply))
        if record := {"create_payment": "payment", "buy_pack": "purchase", "spend_credits": "spend"}.get(name):
            made[record] = reply["id"]


def test_the_examples_work_and_every_event_has_its_described_shape(description, world):
    world.dispute(world.pay(), 1000)
    world.pay(token="tok_declined"), world.pay(token="tok_needs_action"), world.buy("tok_declined")
    world.book(token="tok_ok_once", check_in="2027-01-10")
    world.grant(5, expires_at="2027-01-05T00:00:00Z"), world.spend(1)
    send_examples(world, description)

    events = world.events()
    assert {event["type"].partition(".")[0] for event in events} >= description["webhooks"].keys() - {"hold"}
    schemas = description["components"]["schemas"]
    for event in events:
        subject = event["type"].partition(".")[0]
        check(description, description["webhooks"][subject]["post"]["requestBody"], event)
        shape = schemas[f"{subject.title()}Event"]["properties"]["data"]["$ref"].rpartition("/")[2]
        assert event["data"].keys() <= schemas[shape]["properties"].keys()


def test_the_manual_explains_every_refusal_and_lists_every_event(description):
    manual = (settings.BASE_DIR / "docs" / "api.md").read_text()
    for _, _, operation in operations(description).values():
        for refusal in refusals_of(operation):
            assert f"| `{refusal.code}` | {refusal.status} |" in manual
    for subject, webhook in description["webhooks"].items():
        row = re.search(rf"^\| .*`{subject}\.`.*", manual, re.MULTILINE)[0]
        assert all(f"`{name.partition('.')[2]}`" in row for name in webhook["post"]["summary"].split(", "))


def test_the_description_names_the_statuses_and_the_test_cards(description):
    assert "`past_due`" in description["components"]["schemas"]["PlanView"]["properties"]["status"]["description"]
    assert "`tok_lost_reply`" in description["info"]["description"]


def test_the_description_is_browsed_with_nothing_from_another_host(quiet_world):
    page = Browser().get("/docs/").content.decode()
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 3
    assert [Browser().get(asset).status_code for asset in assets if asset.startswith("/static/")] == [200] * len(assets)
