"""Answers a dispute at Adyen, whose Disputes API has no idempotency key, and no call that reads a dispute."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from Adyen import AdyenError
from Adyen.services.disputes.disputes_api import DisputesApi

from payments.providers import outcomes
from payments.providers.adyen.client import connect
from payments.providers.adyen.objects import Json
from payments.providers.base import Call, EvidenceStatus, Kind, Outcome, Result
from payments.providers.disputes import JPEG, MOST_PAGES, PDF, TIFF, DisputeDesk, Document, Limits, refused
from payments.providers.methods import dig

PATH = "/ca/services/DisputeService/v30"
# These claim nothing about the case. Any other, such as `GoodsNotReturned`, is for a person to choose.
GENERAL_REASONS = ("SupplyDefenseMaterial", "AdditionalInformation")
STATUSES = {
    **dict.fromkeys(("Undefended", "Unresponded"), EvidenceStatus.NONE),
    **dict.fromkeys(("Pending", "Responded"), EvidenceStatus.SUBMITTED),
    "Accepted": EvidenceStatus.ACCEPTED,
}


class Declined(Exception):
    """Adyen said no, which it mostly does with HTTP 200."""


class AdyenDisputes(DisputeDesk):
    def __init__(self, checkout_url: str, api_key: str, merchant_account: str, timeout_seconds: float) -> None:
        self._api = connect(DisputesApi, url_beside(checkout_url), api_key, timeout_seconds)
        self._merchant_account = merchant_account

    def limits(self, *, is_inquiry: bool) -> Limits:
        file_bytes = {PDF: 2_000_000, JPEG: 10_000_000, TIFF: 10_000_000}
        return Limits(file_bytes=file_bytes, total_bytes=12_000_000, pages=4 if is_inquiry else MOST_PAGES)

    def send(self, call: Call, documents: Sequence[Document], *, is_repeat: bool) -> Outcome:
        # Where a refusal may only mean that an earlier sending worked, the webhook or a person has to tell.
        is_in_doubt = is_repeat
        try:
            if call.kind is Kind.ACCEPTANCE:
                self._ask(self._api.accept_dispute, call)
            else:
                reasons = self._ask(self._api.retrieve_applicable_defense_reasons, call).get("defenseReasons")
                if not reasons:
                    raise Declined("Adyen offers no way to defend this dispute.")
                is_in_doubt = False
                self._defend(call, documents, _chosen(reasons, call.defense_reason))
        except Declined as declined:
            return outcomes.NOT_FOUND if is_in_doubt else refused(declined)
        except AdyenError as error:
            if not error.status_code:
                return outcomes.unanswered(error)
            return outcomes.inconclusive(error.status_code, error.headers, error.error_code)
        except Exception as error:
            return outcomes.unanswered(error)
        return Outcome(result=Result.SUCCEEDED)

    def look_up(self, call: Call) -> Outcome:
        return outcomes.NOT_FOUND

    def _defend(self, call: Call, documents: Sequence[Document], reason: Json) -> None:
        offered = reason.get("defenseDocumentTypes") or []
        if not offered:
            raise Declined(f"The defense reason {reason['defenseReasonCode']} takes no documents.")
        for kind in offered:
            if kind["available"]:  # It is left from a sending that failed, and may be why.
                code = kind["defenseDocumentTypeCode"]
                self._ask(self._api.delete_dispute_defense_document, call, defenseDocumentType=code)
        required, one_of = (
            [kind for kind in offered if kind["requirementLevel"] == level] for level in ("Required", "OneOrMore")
        )
        first, *others = [*required, *one_of[:1]] or offered[:1]
        # Our own record stands for each further type that the reason requires.
        typed = [*((first, document) for document in documents), *((kind, documents[0]) for kind in others)]
        supplied = [
            {
                "content": b64encode(document.content).decode(),
                "contentType": document.content_type,
                "defenseDocumentTypeCode": kind["defenseDocumentTypeCode"],
            }
            for kind, document in typed
        ]
        self._ask(self._api.supply_defense_document, call, defenseDocuments=supplied)
        self._ask(self._api.defend_dispute, call, defenseReasonCode=reason["defenseReasonCode"])

    def _ask(self, endpoint: Any, call: Call, **fields: object) -> Json:
        request = {"merchantAccountCode": self._merchant_account, "disputePspReference": call.dispute_reference}
        try:
            reply = endpoint(request | fields).message
        except AdyenError as error:
            # An error that is not in Adyen's own form may be a proxy's, and says nothing of what Adyen did.
            is_refusal = error.status_code == 413 or (error.status_code in (400, 422) and error.error_code)
            if is_refusal and error.headers.get("transient-error") != "true":
                raise Declined(dig(error.message, "message") or f"HTTP {error.status_code}") from None
            raise
        if reply["disputeServiceResult"]["success"] is not True:
            raise Declined(reply["disputeServiceResult"].get("errorMessage") or "Adyen gave no reason.")
        return reply


def url_beside(checkout_url: str) -> str:
    """The Disputes API of the same environment, which for a simulator is on its own host."""
    url = urlsplit(checkout_url)
    host = url.hostname or ""
    if host.endswith((".adyen.com", ".adyenpayments.com")):
        return f"https://ca-{'test' if host == 'checkout-test.adyen.com' else 'live'}.adyen.com{PATH}"
    return url._replace(path=url.path.rstrip("/").rpartition("/")[0].removesuffix("/checkout") + PATH).geturl()


def _chosen(reasons: list[Json], asked: str) -> Json:
    offered = {reason["defenseReasonCode"]: reason for reason in reasons}
    for code in [asked] if asked else GENERAL_REASONS:
        if code in offered:
            return offered[code]
    raise Declined(f"Choose a defense reason that Adyen offers: {', '.join(offered)}.")


def evidence_status(item: Json) -> EvidenceStatus | None:
    is_supplied = item["eventCode"] == "INFORMATION_SUPPLIED"
    stated = str(item["additionalData"].get("disputeStatus"))
    return STATUSES.get(stated, EvidenceStatus.SUBMITTED if is_supplied else None)
