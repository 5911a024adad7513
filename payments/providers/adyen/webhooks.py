import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from hmac import compare_digest
from itertools import chain
from typing import Any

from Adyen.util import generate_notification_sig, generate_payload_sig
from msgspec.structs import replace
from requests.structures import CaseInsensitiveDict

from payments.providers.adyen import objects
from payments.providers.adyen.accounting import REPORT_TYPE
from payments.providers.adyen.declines import decline
from payments.providers.adyen.disputes import evidence_status
from payments.providers.adyen.events import DISPUTE_STEPS, ENDINGS, MODIFICATIONS, NO_MONEY, REVERSALS, Money
from payments.providers.adyen.methods import read_method
from payments.providers.adyen.objects import UNITS, Json
from payments.providers.base import (
    AnyNotice,
    BadSignature,
    DisputeNotice,
    DisputeStatus,
    HoldEnded,
    Kind,
    OperationNotice,
    Outcome,
    ReportReady,
    Result,
    Unclear,
)
from payments.providers.outcomes import UNREADABLE
from payments.providers.reading import read_signed


@dataclass(frozen=True, kw_only=True)
class WebhookReader:
    merchant_account: str
    balance_account: str
    multicapture: bool
    fetches_balance_reports: bool
    hmac_keys: Sequence[str] = field(repr=False)
    logins: Sequence[str] = field(repr=False)

    def read(self, body: bytes, headers: Mapping[str, str]) -> list[AnyNotice]:
        headers = CaseInsensitiveDict(headers)
        # The HMAC of a standard webhook leaves out its date and details, so the login is required too.
        logins = [b"Basic " + b64encode(login.encode()) for login in self.logins]
        if not _is_one_of(headers.get("Authorization", ""), logins):
            raise BadSignature("The Basic login is missing or wrong.")
        if items := self._signed_items(body):
            readings = (read_signed(json.dumps(item).encode(), partial(self._standard_notice, item)) for item in items)
            return list(chain.from_iterable(readings))
        if self._is_signed_whole(body, headers.get("HmacSignature", "")):
            return read_signed(body, lambda: self._platform_notice(json.loads(body)))
        raise BadSignature("No HMAC key matches the signature.")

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
        # What is missing is signed as empty, though the SDK insists on an amount.
        amount = item.get("amount")
        signed = item | {"amount": {"value": "", "currency": ""} | (amount if isinstance(amount, dict) else {})}
        expected = [generate_notification_sig(signed, key) for key in self.hmac_keys]
        return _is_one_of(item["additionalData"]["hmacSignature"], expected)

    def _is_signed_whole(self, body: bytes, signature: str) -> bool:
        return _is_one_of(signature, [generate_payload_sig(body, key) for key in self.hmac_keys])

    def _standard_notice(self, item: Json) -> AnyNotice | None:
        event = item["eventCode"]
        if item["merchantAccountCode"] != self.merchant_account or event in NO_MONEY:
            return None
        reference, details, succeeded = item["pspReference"], item["additionalData"], _succeeded(item)
        has_own_reference = event in (*MODIFICATIONS, *REVERSALS, *DISPUTE_STEPS)
        common: dict[str, Any] = {
            # There is no event ID, and only the date tells a second capture from a redelivery of the first.
            "id": f"{event}:{reference}:{item['success']}:{item['eventDate']}",
            "occurred_at": datetime.fromisoformat(item["eventDate"]),
            "payment_reference": item.get("originalReference") or ("" if has_own_reference else reference),
            "key": item.get("merchantReference", ""),
            "marked": {"metadata.capture", "metadata.createdAt"} <= details.keys(),
        }
        if event == "AUTHORISATION":
            outcome, money = replace(self._authorization(item), method=read_method(item)), _money(item["amount"])
            if outcome.result is Result.UNKNOWN:
                money["amount"] = None
            common["payment_reference"] = reference
            return OperationNotice(**common, **money, kind=Kind.AUTHORIZE, outcome=outcome)
        if event in MODIFICATIONS:
            return _modification(item, common)
        if not has_own_reference and event not in ENDINGS:
            return Unclear(**common, problem=f"Quittance has no rule for {event}.")
        if not succeeded:
            return None
        if event in DISPUTE_STEPS:
            return _dispute(item, common)
        if event in ENDINGS:
            ended = HoldEnded(**common, expired=True)
            return replace(ended, key="") if event == "EXPIRE" else ended
        return OperationNotice(
            **common,
            **_money(item["amount"]),
            kind=REVERSALS[event],
            outcome=_failure(item, f"{REVERSALS[event]}_failed"),
            reversal=True,
            by_amount=event == "VOID_PENDING_REFUND",
        )

    def _authorization(self, item: Json) -> Outcome:
        reference, details = item["pspReference"], item["additionalData"]
        if not _succeeded(item):
            return decline(text=item.get("reason", ""), additional_data=details, reference=reference)
        if int(details.get("authorisedAmountValue", item["amount"]["value"])) < item["amount"]["value"]:
            return objects.partly_authorized(reference)
        # Our metadata makes this agree with the reply. Without it, a hold is the safer guess.
        held_since = None
        if details.get("metadata.capture") != "automatic":
            held_since = datetime.fromisoformat(details.get("metadata.createdAt", item["eventDate"]))
        return objects.approval(reference, held_since=held_since, multicapture=self.multicapture)

    def _platform_notice(self, event: Json) -> AnyNotice | None:
        if event["type"].startswith("balancePlatform.transfer."):
            return self._transfer_notice(event)
        is_report = event["type"] == "balancePlatform.report.created"
        if is_report and self.fetches_balance_reports and event["data"]["reportType"] == REPORT_TYPE:
            name, moment = event["data"]["fileName"], event["data"].get("creationDate") or event["timestamp"]
            return ReportReady(id=f"{name}:{moment}", occurred_at=datetime.fromisoformat(moment), name=name)
        return None

    def _transfer_notice(self, event: Json) -> AnyNotice | None:
        transfer = event["data"]
        # An internal transfer has a second leg, in the merchant's account, with another ID and the same reference.
        leg = transfer.get("balanceAccount", {}).get("id"), transfer.get("direction")
        if leg != (self.balance_account, "outgoing") or transfer["category"] not in ("internal", "bank"):
            return None
        outcome = objects.payout(transfer)
        # A want of funds may be about an earlier key, so only the reply or a look-up leads to the next one.
        if outcome.result in (Result.PENDING, Result.KEY_REFUSED):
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


def _succeeded(item: Json) -> bool:
    return {"true": True, "false": False}[item["success"]]


def _modification(item: Json, common: dict[str, Any]) -> OperationNotice:
    event, money = item["eventCode"], _money(item["amount"])
    action = item["additionalData"].get("modification.action") if event == "CANCEL_OR_REFUND" else "refund"
    kind = Kind.CANCEL if action == "cancel" else MODIFICATIONS[event]
    outcome = Outcome(result=Result.SUCCEEDED, reference=item["pspReference"], method=read_method(item))
    if not _succeeded(item):
        outcome = _failure(item, "declined" if kind is Kind.INCREMENT else "refused")
    notice = OperationNotice(**common, **money, kind=kind, outcome=outcome, moves_money=True if action else None)
    if kind in (Kind.INCREMENT, Kind.CANCEL):
        return replace(notice, amount=None, new_total=notice.amount if kind is Kind.INCREMENT else None)
    return notice


def _dispute(item: Json, common: dict[str, Any]) -> DisputeNotice:
    details, money = item["additionalData"], _money(item["amount"])
    (status, moves), stated = DISPUTE_STEPS[item["eventCode"]], details.get("disputeStatus")
    if stated == "Expired" and moves is Money.STAYS:  # A request for information, which cost nothing.
        status = DisputeStatus.WON
    elif stated in ("Lost", "Accepted") and item["eventCode"] == "CHARGEBACK":
        status = DisputeStatus.LOST
    # Each of the three movements follows the one before it, whichever we hear of first.
    signs = {Money.TAKEN: (1,), Money.RETURNED: (1, -1), Money.TAKEN_AGAIN: (1, -1, 1)}.get(moves, ())
    deadline = details.get("defensePeriodEndsAt")
    return DisputeNotice(
        **common,
        **money,
        reference=item["pspReference"],
        status=status,
        movements=tuple(sign * money["amount"] for sign in signs),
        moves_money=moves is not Money.STAYS,
        reason=item.get("reason", ""),
        respond_by=datetime.fromisoformat(deadline) if deadline else None,
        evidence_status=evidence_status(item),
        method=read_method(item),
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
