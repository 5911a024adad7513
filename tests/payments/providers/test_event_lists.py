"""Every event that a provider lists has a decision."""

import json
import re
import typing
from pathlib import Path

import pytest
import stripe

from payments.providers.adyen import events as adyen_events
from payments.providers.stripe import events as stripe_events
from payments.providers.stripe.events import SUBSCRIBED
from payments.providers.stripe.webhooks import API_VERSION
from tests.payments.providers.test_adyen_specs import SPECS

# The event codes in version 1 of Adyen's webhooks specification.
ADYEN_CODES = """
    ACH_NOTIFICATION_OF_CHANGE AUTHENTICATION AUTHORISATION AUTHORISATION_ADJUSTMENT AUTORESCUE CANCELLATION
    CANCEL_AUTORESCUE CANCEL_OR_REFUND CAPTURE CAPTURE_FAILED CHARGEBACK CHARGEBACK_REVERSED
    DIRECT_DEBIT_NOTICE_OF_CHANGE_NOTIFICATION DISPUTE_DEFENSE_PERIOD_ENDED EXPIRE HANDLED_EXTERNALLY
    INFORMATION_SUPPLIED ISSUER_COMMENTS ISSUER_RESPONSE_TIMEFRAME_EXPIRED MANUAL_REVIEW_ACCEPT MANUAL_REVIEW_REJECT
    NOTIFICATION_OF_CHARGEBACK NOTIFICATION_OF_FRAUD OFFER_CLOSED ORDER_CLOSED ORDER_OPENED PAIDOUT_REVERSED
    PAYOUT_DECLINE PAYOUT_EXPIRE PAYOUT_THIRDPARTY POSTPONED_REFUND PREARBITRATION_ACCEPTED PREARBITRATION_DECLINED
    PREARBITRATION_ISSUER_WITHDRAWN PREARBITRATION_LOST PREARBITRATION_OPEN PREARBITRATION_WON RECURRING_CONTRACT
    REFUND REFUNDED_REVERSED REFUND_FAILED REFUND_WITH_DATA REPORT_AVAILABLE REQUEST_FOR_INFORMATION
    SCHEME_ARBITRATION SCHEME_ARBITRATION_LOST SCHEME_ARBITRATION_WON SECOND_CHARGEBACK TECHNICAL_CANCEL
    VOID_PENDING_REFUND
"""


def literals(annotation):
    if isinstance(annotation, str):
        return {annotation}
    return {name for part in typing.get_args(annotation) for name in literals(part)}


def test_every_type_in_stripes_sdk():
    types = literals(stripe.Event.__annotations__["type"])
    assert len(types) > 250
    assert {name for name in types if not stripe_events.meaning_of(name)} == set()
    assert stripe_events.TYPES.keys() <= types


def test_every_code_of_adyens():
    assert set(ADYEN_CODES.split()) == adyen_events.DECIDED


@pytest.mark.skipif(not SPECS.is_dir(), reason="Adyen's OpenAPI files are absent")
def test_the_codes_are_those_of_adyens_specification():
    spec = json.loads((SPECS / "adyen-Webhooks-v1.json").read_text())
    fields = (schema.get("properties", {}).get("eventCode", {}) for schema in spec["components"]["schemas"].values())
    codes = {hook.lstrip("/") for hook in spec["webhooks"]}.union(*(field.get("enum", []) for field in fields))
    assert codes == set(ADYEN_CODES.split())


def test_the_manual_names_stripes_version_and_every_event_to_subscribe_to():
    manual = (Path(__file__).parents[3] / "docs" / "providers.md").read_text()
    names = [API_VERSION, *(re.sub(r"(?<=^charge\.dispute\.).*", "*", event) for event in SUBSCRIBED)]
    assert [name for name in names if f"`{name}`" not in manual] == []
