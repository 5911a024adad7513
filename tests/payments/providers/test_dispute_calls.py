"""The calls that answer a dispute, judged by Adyen's OpenAPI file and by the types of Stripe's SDK."""

from urllib.parse import urlsplit

import pytest
import requests
from stripe.params import DisputeUpdateParamsEvidence

from payments.providers.base import Kind, Result
from payments.providers.disputes import PDF, PNG, Document
from payments.providers.stripe.disputes import FILE_FIELDS
from tests.payments.providers.rig import adyen_only
from tests.payments.providers.test_adyen_specs import SPECS, load, validate

RECORD = Document("record.pdf", PDF, b"%PDF-1.4", 1)


def answer(rig, kind, reference=None):
    paid = rig.provider.send(rig.charge())
    reference = reference or rig.control("disputes", provider_reference=paid.reference, amount=100)["id"]
    return rig.call(kind, dispute_reference=reference)


def test_the_provider_refuses_what_it_cannot_take(rig):
    desk, call = rig.provider.disputes, answer(rig, Kind.EVIDENCE)
    refused = [
        desk.send(answer(rig, Kind.EVIDENCE, "none"), [RECORD], is_repeat=False),
        desk.send(call, [RECORD, Document("a.png", PNG, b"no picture", 1)], is_repeat=False),
        desk.send(call, [Document("a.pdf", PDF, RECORD.content + bytes(4_600_000), 1)], is_repeat=False),
    ]
    assert desk.send(call, [RECORD], is_repeat=False).result is Result.SUCCEEDED
    for kind in (Kind.EVIDENCE, Kind.ACCEPTANCE):
        refused.append(desk.send(answer(rig, kind, call.dispute_reference), [RECORD], is_repeat=False))
    assert [outcome.result for outcome in refused] == [Result.FAILED_FOR_GOOD] * 5
    assert rig.adapter(api_key="wrong").disputes.send(call, [RECORD], is_repeat=False).result is Result.TURNED_AWAY


def test_stripe_has_each_field_for_a_file():
    assert set(FILE_FIELDS) <= DisputeUpdateParamsEvidence.__annotations__.keys()


@adyen_only
@pytest.mark.skipif(not SPECS.is_dir(), reason="Adyen's OpenAPI files are absent")
def test_adyens_requests_and_replies(rig, monkeypatch):
    responses, send = [], requests.Session.send
    monkeypatch.setattr(requests.Session, "send", lambda *a, **k: responses.append(send(*a, **k)) or responses[-1])
    desk, call = rig.provider.disputes, answer(rig, Kind.EVIDENCE)
    with monkeypatch.context() as patch:
        patch.setattr(desk._api, "defend_dispute", None)  # It stops short, and leaves its document behind.
        desk.send(call, [RECORD], is_repeat=False)
    for each in (call, call, answer(rig, Kind.ACCEPTANCE)):
        desk.send(each, [RECORD], is_repeat=True)

    spec, seen = load("DisputeService-v30"), set()
    for response in responses:
        if path := urlsplit(response.url).path.partition("/DisputeService/v30")[2]:
            validate(spec, spec["paths"][path]["post"]["requestBody"], response.request.body)
            validate(spec, spec["paths"][path]["post"]["responses"][str(response.status_code)], response.content)
            seen.add(path)
    assert seen == spec["paths"].keys()
