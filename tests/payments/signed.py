"""Webhooks that a test writes itself, in the providers' formats and with only the fields that matter to it."""

import json
import secrets
from base64 import b64encode
from contextlib import suppress

import stripe
from Adyen.util import generate_notification_sig, generate_payload_sig
from django.conf import settings
from django.test import Client as Browser

from core import clock
from payments.providers.outcomes import UNREADABLE


def deliver(provider, content):
    """Signed as the provider would, so that the parser gets to see it."""
    own = settings.PROVIDERS[provider]
    if provider == "adyen" and isinstance(content, dict):
        content = json.loads(json.dumps(content))
        with suppress(*UNREADABLE):
            for item in (entry["NotificationRequestItem"] for entry in content["notificationItems"]):
                item["additionalData"]["hmacSignature"] = generate_notification_sig(item, own["hmac_keys"][0]).decode()
    body = content if isinstance(content, str) else json.dumps(content)
    if provider == "stripe":
        headers = {
            "Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body, own["webhook_secrets"][0])
        }
    else:
        headers = {
            "Authorization": f"Basic {b64encode(own['webhook_logins'][0].encode()).decode()}",
            "HmacSignature": generate_payload_sig(body.encode(), own["hmac_keys"][0]).decode(),
        }
    return Browser().post(f"/v1/provider-webhooks/{provider}", body, "application/json", headers=headers)


def from_stripe(event_type, subject, **envelope):
    event = {"id": f"evt_{secrets.token_hex(8)}", "created": int(clock.now().timestamp()), "type": event_type}
    assert deliver("stripe", event | {"data": {"object": subject}} | envelope).status_code == 200


def adyen_item(event, payment, amount, reference="PSP1", details=None, **fields):
    return {
        "eventCode": event,
        "success": "true",
        "pspReference": reference,
        "originalReference": payment["provider_reference"],
        "merchantAccountCode": settings.PROVIDERS["adyen"]["merchant_account"],
        "amount": {"value": amount, "currency": "EUR"},
        "eventDate": clock.now().isoformat(),
        "additionalData": details or {},
    } | fields


def from_adyen(*items):
    response = deliver("adyen", {"notificationItems": [{"NotificationRequestItem": item} for item in items]})
    assert (response.status_code, response.content) == (200, b"[accepted]")
