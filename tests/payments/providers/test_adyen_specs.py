"""Adyen's own OpenAPI files judge both sides of the wire. They are not part of the repository."""

import json
import re
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from jsonschema import Draft202012Validator

from payments.providers.base import Kind
from sandbox.simulator.tokens import ACCOUNTS, CARDS, OWN_INSTRUMENT
from tests.payments.providers.rig import adyen_only
from tests.payments.providers.test_adyen_account import needs

SPECS = Path(__file__).parents[4] / "shared" / "specs"
# Adyen's prose and examples have these, but its closed lists of additional data leave them out.
UNLISTED_FIELDS = re.compile(rb'"metadata\.\w+":"[^"]*",|,?"hmacSignature":"[^"]*"')
pytestmark = [adyen_only, pytest.mark.skipif(not SPECS.is_dir(), reason="Adyen's OpenAPI files are absent")]


def load(name):
    return json.loads((SPECS / f"adyen-{name}.json").read_text())


def validate(spec, message, body):
    schema = message["content"]["application/json"]["schema"] | {"components": spec["components"]}
    Draft202012Validator(schema).validate(json.loads(body))


def play_everything(rig):
    for token in CARDS.keys() - {"tok_slow"}:
        rig.provider.send(rig.charge(token, customer="shopper-1"))
        payment = rig.provider.send(rig.hold(token, cardholder_present=True))
        if token in ("tok_ok", "tok_recaptured", "tok_refund_reversed", "tok_needs_action_unnamed"):
            kinds = [Kind.CANCEL] if payment.action else [Kind.INCREMENT, Kind.CAPTURE, Kind.REFUND, Kind.CANCEL]
            for kind in kinds:
                rig.provider.send(rig.change(kind, payment, 100))
    paid = rig.provider.send(rig.charge())
    for inquiry, results in [(True, ["won"]), (False, ["lost"]), (False, ["won", "lost"])]:
        dispute = rig.control("disputes", provider_reference=paid.reference, amount=100, inquiry=inquiry)
        for result in results:
            rig.control(f"disputes/{dispute['id']}", result=result)
    rig.provider.send(rig.change(Kind.CAPTURE, paid, 100))
    rig.provider.send(rig.charge("tok_unheard_of"))
    list(rig.provider.check_account(needs(currencies=["EUR"])))
    for account in [*ACCOUNTS, "acct_unheard_of", OWN_INSTRUMENT, "SE2"]:
        call = rig.call(Kind.PAYOUT, payout_account=account)
        rig.provider.look_up(call, rig.provider.send(call).reference)


def test_requests_and_replies(rig, monkeypatch):
    responses, send = [], requests.Session.send

    def record(*args, **options):
        responses.append(send(*args, **options))
        return responses[-1]

    monkeypatch.setattr(requests.Session, "send", record)
    play_everything(rig)
    specs, seen = {"checkout/v72": load("CheckoutService-v72"), "btl/v4": load("TransferService-v4")}, set()
    for response in responses:
        if match := re.fullmatch(r"/adyen/(checkout/v72|btl/v4)(.*)", urlsplit(response.url).path):
            spec, method = specs[match[1]], response.request.method.lower()
            path = re.sub("[0-9A-F]{16}", "{id}" if method == "get" else "{paymentPspReference}", match[2])
            operation = spec["paths"][path][method]
            if method == "post":
                validate(spec, operation["requestBody"], response.request.body)
            validate(spec, operation["responses"][str(response.status_code)], response.content)
            seen.add((method, path))
    assert len(seen) == 10


def test_webhooks(rig):
    play_everything(rig)
    rig.clock.move_to(rig.clock.now() + timedelta(days=8))
    rig.control("tick")
    standard, transfers, seen = load("Webhooks-v1"), load("BalancePlatformTransferNotification-v4"), set()
    for body, _ in rig.receiver.received:
        event = json.loads(body)
        name = event.get("type") or event["notificationItems"][0]["NotificationRequestItem"]["eventCode"]
        if name == "balancePlatform.report.created":  # Its OpenAPI file is not among these.
            continue
        spec = transfers if "type" in event else standard
        hooks = {hook.lstrip("/"): value for hook, value in spec["webhooks"].items()}
        validate(spec, hooks[name]["post"]["requestBody"], UNLISTED_FIELDS.sub(b"", body))
        seen.add(name)
    assert len(seen) == 18
