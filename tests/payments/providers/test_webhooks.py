import json
import time
from base64 import b64encode

import pytest
import stripe
from Adyen.util import generate_notification_sig

from payments.providers.base import BadSignature, DisputeStatus, Kind, Result
from tests.payments.providers.rig import adyen_only, stripe_only

# From the tests of Adyen's Python library.
ADYEN_KEY = "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056"
ADYEN_ITEM = {
    "pspReference": "7914073381342284",
    "originalReference": None,
    "merchantAccountCode": "TestMerchant",
    "merchantReference": "TestPayment-1407325143704",
    "amount": {"value": 1130, "currency": "EUR"},
    "eventCode": "AUTHORISATION",
    "success": "true",
    "eventDate": "2014-08-06T17:15:34.121+02:00",
    "additionalData": {"hmacSignature": "coqCmt/IZ4E3CzPvMY8zTjQVL5hYJUiBRg8UU+iCWo0="},
}


def read_adyen(rig, *items):
    provider = rig.adapter(
        merchant_account="TestMerchant", hmac_keys=["00", ADYEN_KEY], webhook_logins=["old:one", "new:one"]
    )
    body = json.dumps({"notificationItems": [{"NotificationRequestItem": item} for item in items]})
    return provider.read_webhook(body.encode(), {"authorization": f"Basic {b64encode(b'new:one').decode()}"})


def adyen_item(**changes):
    item = ADYEN_ITEM | {"originalReference": ""} | changes
    return item | {"additionalData": {"hmacSignature": generate_notification_sig(item, ADYEN_KEY).decode()}}


def read_stripe(rig, event_type, subject, **envelope):
    body = json.dumps(
        {"id": "evt_1", "created": 1_800_000_000, "type": event_type, "data": {"object": subject}, **envelope}
    )
    signature = stripe.WebhookSignature.generate_signature_header(body, "whsec_new")
    provider = rig.adapter(webhook_secrets=["whsec_old", "whsec_new"])
    return provider.read_webhook(body.encode(), {"stripe-signature": signature})


@adyen_only
def test_adyens_published_vector(rig):
    [notice] = read_adyen(rig, ADYEN_ITEM)
    assert (notice.kind, notice.key, notice.amount) == (Kind.AUTHORIZE, "TestPayment-1407325143704", 1130)
    assert notice.outcome.expires_at > notice.occurred_at


@stripe_only
def test_stripes_vector_is_signed_for_five_minutes(rig, monkeypatch):
    provider, body = rig.adapter(webhook_secrets=["whsec_test"]), b'{"id":"evt_1","object":"event"}'
    digest = "4c15fb2a43f93ef61eaa3e0893866d57cad9cad4223242cfb96f362480cb4021"
    headers = {"Stripe-Signature": f"t=1700000000,v1=00,v1={digest}"}
    monkeypatch.setattr(time, "time", lambda: 1_700_000_299)
    [notice] = provider.read_webhook(body, headers)
    assert notice.unreadable  # The signature holds, though the vector is no whole event.
    monkeypatch.setattr(time, "time", lambda: 1_700_000_301)
    with pytest.raises(BadSignature):
        provider.read_webhook(body, headers)


@pytest.mark.parametrize("kind", [Kind.AUTHORIZE, Kind.PAYOUT])
def test_a_delivery_that_was_changed_is_refused(rig, kind):
    rig.provider.send(rig.call(kind, token="tok_ok", payout_account="acct_ok"))
    rig.control("tick")
    [(body, headers)] = [each for each in rig.receiver.received if b'"incoming"' not in each[0]]
    assert rig.provider.read_webhook(body, headers)
    proof = "Stripe-Signature" if rig.name == "stripe" else "Authorization"
    for changed in [
        *((other, headers) for other in (body.replace(b":1000", b":9000"), b"", b"\xff", b"[]")),
        *((body, headers | {proof: other}) for other in ("", "t=1,v1=é", "Basic eDp5")),
        (body, {}),
    ]:
        with pytest.raises(BadSignature):
            rig.provider.read_webhook(*changed)


@adyen_only
@pytest.mark.parametrize("change", [{"success": "false"}, {"additionalData": {}}, {"additionalData": None}])
def test_every_adyen_item_must_be_signed(rig, change):
    with pytest.raises(BadSignature):
        read_adyen(rig, ADYEN_ITEM, ADYEN_ITEM | change)


@adyen_only
def test_adyen_items_that_are_not_about_our_money_are_dropped(rig):
    others = [adyen_item(merchantAccountCode="Other"), adyen_item(eventCode="REPORT_AVAILABLE")]
    assert len(read_adyen(rig, *others, ADYEN_ITEM)) == 1
    rig.provider.send(rig.call(Kind.PAYOUT, payout_account="acct_ok"))
    rig.control("tick")
    other = rig.adapter(balance_account="BA_OTHER")
    assert [other.read_webhook(*leg) for leg in rig.receiver.received] == [[], []]


@adyen_only
@pytest.mark.parametrize("change", [{"eventDate": "soon"}, {"amount": {"value": 150, "currency": "ISK"}}])
def test_a_signed_adyen_item_may_be_unreadable(rig, change):
    unreadable, beside_it = read_adyen(rig, adyen_item(**change), ADYEN_ITEM)
    assert (unreadable.unreadable, beside_it.amount) == (True, 1130)


@stripe_only
def test_stripe_events_that_are_not_about_our_money_are_dropped(rig):
    refund = {"id": "re_1", "status": "succeeded", "amount": 5, "currency": "eur"}
    assert read_stripe(rig, "refund.created", refund)
    assert read_stripe(rig, "refund.created", refund, account="acct_1") == []
    assert read_stripe(rig, "customer.created", {"id": "cus_1"}) == []


@stripe_only
def test_a_partly_reversed_transfer_names_only_what_came_back(rig):
    transfer = {"id": "tr_1", "amount": 900, "amount_reversed": 200, "reversed": False, "currency": "eur"}
    [notice] = read_stripe(rig, "transfer.reversed", transfer)
    assert (notice.amount, notice.reversal) == (200, True)


@stripe_only
@pytest.mark.parametrize(("withdrawn", "status"), [(0, DisputeStatus.WON), (500, DisputeStatus.LOST)])
def test_a_prevented_dispute_is_judged_by_its_money(rig, withdrawn, status):
    dispute = {"id": "du_1", "status": "prevented", "amount": 500, "currency": "eur", "reason": "general"}
    dispute["balance_transactions"] = [{"amount": -withdrawn, "fee": 0, "currency": "eur"}]
    [notice] = read_stripe(rig, "charge.dispute.closed", dispute | {"evidence_details": {}})
    assert notice.status is status


@stripe_only
@pytest.mark.parametrize(
    ("error", "result"),
    [
        ({"decline_code": "never_seen_before"}, Result.FAILED_FOR_NOW),
        ({"decline_code": "insufficient_funds", "advice_code": "do_not_try_again"}, Result.FAILED_FOR_GOOD),
        ({"decline_code": "call_issuer", "network_advice_code": "02"}, Result.FAILED_FOR_NOW),
        (
            {"decline_code": "authentication_required", "advice_code": "try_again_later"},
            Result.FAILED_FOR_GOOD,
        ),
    ],
)
def test_advice_outranks_the_reason_except_for_authentication(rig, error, result):
    intent = {"id": "pi_1", "amount": 500, "currency": "eur", "last_payment_error": error}
    [notice] = read_stripe(rig, "payment_intent.payment_failed", intent)
    assert notice.outcome.result is result
