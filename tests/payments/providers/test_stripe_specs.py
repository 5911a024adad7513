"""The fields and values that Stripe's SDK declares judge both sides of the wire. That list is not in the repository."""

import json
import re
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from payments.providers.stripe.transport import Transport
from tests.payments.providers.rig import stripe_only
from tests.payments.providers.test_adyen_specs import SPECS, play_everything

pytestmark = [stripe_only, pytest.mark.skipif(not SPECS.is_dir(), reason="Stripe's list of fields is absent")]

REQUESTS = {
    "post payment_intents": "PaymentIntentCreateParams",
    "post payment_intents/ID/increment_authorization": "PaymentIntentIncrementAuthorizationParams",
    "post payment_intents/ID/capture": "PaymentIntentCaptureParams",
    "post payment_intents/ID/cancel": "PaymentIntentCancelParams",
    "post refunds": "RefundCreateParams",
    "post transfers": "TransferCreateParams",
}
JSON_TYPES = {"int": int, "bool": bool, "str": str}


@pytest.fixture
def spec():
    return json.loads((SPECS / "stripe-sdk-17.2.0-fields.json").read_text())


def misfits(objects, value, seen, name=""):
    """Walks a reply, and judges each object in it that the list describes."""
    if isinstance(value, list):
        for item in value:
            yield from misfits(objects, item, seen)
    elif isinstance(value, dict):
        name = str(value.get("object", "")).title().replace("_", "") if isinstance(value.get("object"), str) else name
        fields = objects.get(name)
        seen.add(name)
        for key, inner in value.items():
            field = fields and fields.get(key)
            if fields and not field:
                yield f"{name}.{key} is unknown"
            elif field and inner is not None and not isinstance(inner, JSON_TYPES.get(field["type"], object)):
                yield f"{name}.{key} is not {field['type']}"
            elif field and isinstance(inner, str) and inner not in field.get("values", [inner]):
                yield f"{name}.{key} cannot be {inner}"
            yield from misfits(objects, inner, seen, f"{name}.{field['type']}" if field else "")


def test_requests_and_replies(rig, spec, monkeypatch):
    found, asked, seen, request = set(), set(), set(), Transport.request

    def judge(transport, method, url, headers, post_data=None, **options):
        reply = request(transport, method, url, headers, post_data, **options)
        path = re.sub(r"pi_\w+", "ID", urlsplit(url).path.partition("/v1/")[2])
        if name := REQUESTS.get(f"{method} {path}"):
            asked.add(name)
            for key, value in parse_qsl(post_data):
                field = spec["requests"][name].get(key.partition("[")[0])
                is_free = "[" in key or (field and "bool" in field["type"] and value in ("true", "false"))
                if not field or not (is_free or value in field.get("values", [value])):
                    found.add(f"{name} takes no {key}={value}")
        found.update(misfits(spec["objects"], json.loads(reply[0]), seen))
        return reply

    monkeypatch.setattr(Transport, "request", judge)
    play_everything(rig)
    assert (found, asked) == (set(), set(REQUESTS.values()))
    assert {"PaymentIntent", "Charge.PaymentMethodDetails.Card", "Refund", "Transfer"} <= seen


def test_webhooks(rig, spec):
    play_everything(rig)
    rig.clock.move_to(rig.clock.now() + timedelta(days=8))
    rig.control("tick")
    seen = set()
    assert set(misfits(spec["objects"], [json.loads(body) for body, _ in rig.receiver.received], seen)) == set()
    assert {"Event", "Charge", "Dispute.EvidenceDetails", "BalanceTransaction", "Refund", "Transfer"} <= seen
