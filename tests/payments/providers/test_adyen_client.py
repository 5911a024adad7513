"""Where the adapter sends its calls, and what it makes of Adyen's errors."""

import json

import pytest
import requests

from payments.providers.base import Kind, Result
from tests.payments.providers.rig import adyen_only, listening

pytestmark = adyen_only


@pytest.mark.parametrize(
    "root",
    [
        "https://1a2b-shop-test-checkout-live.invalid",
        "https://checkout-test.invalid/a-live",
        "https://pal-test.invalid",
    ],
)
def test_every_url_is_used_as_it_is_given(rig, monkeypatch, root):
    asked = []

    def keep(session, request, **options):  # Nothing leaves the process.
        asked.append(request.url.partition("?")[0])
        raise requests.ConnectionError

    monkeypatch.setattr(requests.Session, "send", keep)
    provider = rig.adapter(checkout_url=f"{root}/checkout/v72", transfers_url=f"{root}/btl/v4")
    provider.send(rig.charge())
    provider.send(rig.call(Kind.REFUND, payment_reference="PSP1"))
    provider.send(payout := rig.call(Kind.PAYOUT, payout_account="BA2"))
    provider.look_up(payout, "")
    paths = ["checkout/v72/payments", "checkout/v72/payments/PSP1/refunds", "btl/v4/transfers", "btl/v4/transfers"]
    assert asked == [f"{root}/{path}" for path in paths]


@pytest.mark.parametrize(
    ("status", "number", "error_type", "transient", "code"),
    [
        (500, "905", "configuration", "false", "unsupported"),
        (500, "905_1", "configuration", None, "unsupported"),
        (422, "905_1", "validation", None, "unsupported"),
        (500, "907", "configuration", None, "unsupported"),
        (500, "905_1", "configuration", "true", "provider_error"),
        (500, "904", "internal", None, "provider_error"),
        (502, "905", "configuration", None, "provider_error"),
    ],
)
def test_only_a_configuration_error_that_is_not_transient_is_final(rig, status, number, error_type, transient, code):
    with listening() as server:
        server.status, server.headers = status, {"Transient-Error": transient} if transient else {}
        server.body = json.dumps({"status": status, "errorCode": number, "errorType": error_type}).encode()
        outcome = rig.adapter(checkout_url=server.url).send(rig.charge())
    assert (outcome.result, outcome.code) == (Result.FAILED_FOR_GOOD if code == "unsupported" else Result.UNKNOWN, code)
