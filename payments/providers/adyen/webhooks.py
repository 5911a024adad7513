import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from hmac import compare_digest
from typing import Any

from Adyen.util import generate_notification_sig, generate_payload_sig
from requests.structures import CaseInsensitiveDict

from payments.providers.adyen import objects
from payments.providers.adyen.declines import decline
from payments.providers.adyen.objects import UNITS, Json
from payments.providers.base import (
    AnyNotice,
    BadSignature,
    BadWebhook,
    DisputeNotice,
    DisputeStatus,
    HoldEnded,
    Kind,
    OperationNotice,
    Outcome,
    Result,
)
from payments.providers.outcomes import UNREADABLE

MODIFICATIONS = {
    "AUTHORISATION_ADJUSTMENT": Kind.INCREMENT,
    "CAPTURE": Kind.CAPTURE,
    "CANCELLATION": Kind.CANCEL,
    "TECHNICAL_CANCEL": Kind.CANCEL,
    "REFUND": Kind.REFUND,
}
REVERSALS = {"CAPTURE_FAILED": Kind.CAPTURE, "REFUND_FAILED": Kind.REFUND, "REFUNDED_REVERSED": Kind.REFUND}
# NOTIFICATION_OF_CHARGEBACK is left out: it can be dated after the CHARGEBACK that it warns of.
DISPUTES = {
    "REQUEST_FOR_INFORMATION": DisputeStatus.INQUIRY,
    "CHARGEBACK": DisputeStatus.OPEN,
    "CHARGEBACK_REVERSED": DisputeStatus.WON,
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED": DisputeStatus.WON,
    "DISPUTE_DEFENSE_PERIOD_ENDED": DisputeStatus.LOST,
    "SECOND_CHARGEBACK": DisputeStatus.LOST,
}


@dataclass(frozen=True, kw_only=True)
class WebhookReader:
    merchant_account: str
    balance_account: str
    multicapture: bool
    hmac_keys: Sequence[str] = field(repr=False)
    logins: Sequence[str] = field(repr=False)

    def read(self, body: bytes, headers: Mapping[str, str]) -> list[AnyNotice]:
        headers = CaseInsensitiveDict(headers)
        # The HMAC of a standard webhook leaves out its date and details, so the login is required too.
        logins = [b"Basic " + b64encode(login.encode()) for login in self.logins]
        if not _is_one_of(headers.get("Authorization", ""), logins):
            raise BadSignature("The Basic login is missing or wrong.")
        try:
            if items := self._signed_items(body):
                ours = [item for item in items if item["merchantAccountCode"] == self.merchant_account]
                notices = [self._standard_notice(item) for item in ours]
            elif self._is_signed_whole(body, headers.get("HmacSignature", "")):
                notices = [self._transfer_notice(json.loads(body))]
            else:
                raise BadSignature("No HMAC key matches the signature.")
        except UNREADABLE as error:
            raise BadWebhook(f"Unreadable Adyen webhook: {type(error).__name__}") from error
        return [notice for notice in notices if notice]

    def _signed_items(self, body: bytes) -> list[Json]:
        """All of a standard webhook's items, or none. The SDK's own check stops after the first."""
        with suppress(*UNREADABLE):
            items = [
                {name: value for name, value in entry["NotificationRequestItem"].items() if value is not None}
                for entry in json.loads(body)["notificationItems"]
            ]
            if all(self._is_signed(item) for item in items):
                return items
        return []

    def _is_signed(self, item: Json) -> bool:
        expected = [generate_notification_sig(item, key) for key in self.hmac_keys]
        return _is_one_of(item["additionalData"]["hmacSignature"], expected)

    def _is_signed_whole(self, body: bytes, signature: str) -> bool:
        return _is_one_of(signature, [generate_payload_sig(body, key) for key in self.hmac_keys])

    def _standard_notice(self, item: Json) -> AnyNotice | None:
        event, reference, succeeded = item["eventCode"], item["pspReference"], item["success"] == "true"
        payment = item.get("originalReference", "")
        common: dict[str, Any] = {
            # There is no event ID, and only the date tells a second capture from a redelivery of the first.
            "id": f"{event}:{reference}:{item['success']}:{item['eventDate']}",
            "occurred_at": datetime.fromisoformat(item["eventDate"]),
        }
        if event in ("EXPIRE", "OFFER_CLOSED") and succeeded:
            key = item.get("merchantReference", "") if event == "OFFER_CLOSED" else ""
            return HoldEnded(**common, payment_reference=payment or reference, expired=True, key=key)
        if event in DISPUTES and succeeded:
            deadline = item["additionalData"].get("defensePeriodEndsAt")
            return DisputeNotice(
                **common,
                **_money(item["amount"]),
                payment_reference=payment,
                reference=reference,
                status=DISPUTES[event],
                reason=item.get("reason", ""),
                respond_by=datetime.fromisoformat(deadline) if deadline else None,
            )
        if event == "AUTHORISATION":
            kind, outcome, payment = Kind.AUTHORIZE, self._authorization(item), reference
        elif event in REVERSALS and succeeded:
            kind, outcome = REVERSALS[event], _failure(item, f"{REVERSALS[event]}_failed")
        elif event in MODIFICATIONS:
            kind = MODIFICATIONS[event]
            done = Outcome(result=Result.SUCCEEDED, reference=reference)
            outcome = done if succeeded else _failure(item, "declined" if kind is Kind.INCREMENT else "refused")
        else:
            return None
        money = _money(item["amount"])
        if kind in (Kind.INCREMENT, Kind.CANCEL) or outcome.result is Result.UNKNOWN:
            money["amount"] = None
        return OperationNotice(
            **common,
            **money,
            payment_reference=payment,
            kind=kind,
            outcome=outcome,
            key=item.get("merchantReference", ""),
            reversal=event in REVERSALS,
        )

    def _authorization(self, item: Json) -> Outcome:
        reference, details = item["pspReference"], item["additionalData"]
        if item["success"] != "true":
            return decline(text=item.get("reason", ""), additional_data=details, reference=reference)
        if int(details.get("authorisedAmountValue", item["amount"]["value"])) < item["amount"]["value"]:
            return objects.partly_authorized(reference)
        # Our metadata makes this agree with the reply. Without it, a hold is the safer guess.
        held_since = None
        if details.get("metadata.capture") != "automatic":
            held_since = datetime.fromisoformat(details.get("metadata.createdAt", item["eventDate"]))
        return objects.approval(reference, held_since=held_since, multicapture=self.multicapture)

    def _transfer_notice(self, event: Json) -> AnyNotice | None:
        if not event["type"].startswith("balancePlatform.transfer."):
            return None
        transfer = event["data"]
        account = transfer.get("balanceAccount", {}).get("id")
        if (account, transfer["category"], transfer.get("direction")) != (self.balance_account, "bank", "outgoing"):
            return None
        outcome = objects.payout(transfer)
        if outcome.result is Result.PENDING:
            return None
        return OperationNotice(
            id=f"{transfer['id']}:{transfer['status']}",
            occurred_at=datetime.fromisoformat(transfer.get("updatedAt") or event["timestamp"]),
            **_money(transfer["amount"]),
            kind=Kind.PAYOUT,
            outcome=outcome,
            key=transfer.get("reference", ""),
            reversal=outcome.code == "payout_returned",
        )


def _is_one_of(given: str, expected: Sequence[bytes]) -> bool:
    return any(compare_digest(given.encode(errors="replace"), candidate) for candidate in expected)


def _money(amount: Json) -> dict[str, Any]:
    return {"amount": UNITS.to_iso(amount["value"], amount["currency"]), "currency": amount["currency"]}


def _failure(item: Json, code: str) -> Outcome:
    return Outcome(
        result=Result.FAILED_FOR_GOOD,
        reference=item["pspReference"],
        code=code,
        detail=item.get("reason", ""),
    )
