"""Adyen's Disputes API. It refuses with HTTP 200, and `success` false."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from sandbox.simulator import disputes, files
from sandbox.simulator.adyen.params import Params
from sandbox.simulator.books import Books
from sandbox.simulator.records import Dispute
from sandbox.simulator.wire import Endpoint, Json, Rejected, Reply, Request

PATH = "/ca/services/DisputeService/v30"
LARGEST_BYTES = {"application/pdf": 2_000_000, "image/jpeg": 10_000_000, "image/tiff": 10_000_000}
REASONS = {
    "GoodsWereAsDescribed": {"GoodsWereAsDescribed": "Required", "TIDorInvoice": "Required"},
    "SupplyDefenseMaterial": {"TIDorInvoice": "Optional", "DefenseMaterial": "Required"},
}


class About(Params, kw_only=True):
    merchant_account_code: str
    dispute_psp_reference: str


class Document(Params, kw_only=True):
    content: bytes
    content_type: str
    defense_document_type_code: str


class Supply(About, kw_only=True):
    defense_documents: list[Document]


class Delete(About, kw_only=True):
    defense_document_type: str


class Defend(About, kw_only=True):
    defense_reason_code: str


class Refused(Exception):
    pass


class DisputeCalls:
    def __init__(self, books: Books, merchant_account: str) -> None:
        self.books, self.merchant_account = books, merchant_account

    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        calls: dict[str, tuple[type[About], Callable[..., Json | None]]] = {
            "retrieveApplicableDefenseReasons": (About, self.reasons),
            "supplyDefenseDocument": (Supply, self.supply),
            "deleteDisputeDefenseDocument": (Delete, self.delete),
            "defendDispute": (Defend, self.defend),
            "acceptDispute": (About, lambda dispute, _: disputes.accept(self.books, dispute)),
        }
        return [("POST", f"{PATH}/{name}", partial(self._serve, *call)) for name, call in calls.items()]

    def _serve(self, shape: type[About], act: Callable[[Dispute, Any], Json | None], request: Request) -> Reply:
        asked = msgspec.convert(request.params, shape)
        if asked.merchant_account_code != self.merchant_account:
            error = {"status": 403, "errorCode": "901", "errorType": "security", "message": "Invalid Merchant Account"}
            raise Rejected(Reply(403, error))
        dispute = self.books.disputes.get(asked.dispute_psp_reference)
        try:
            if not dispute or dispute.provider != "adyen":
                raise Refused("Dispute not found")
            if not dispute.awaits_answer or self.books.now > dispute.created_at + disputes.TIME_TO_RESPOND:
                raise Refused("The dispute can no longer be defended or accepted")
            return Reply(200, {**(act(dispute, asked) or {}), "disputeServiceResult": {"success": True}})
        except Refused as refused:
            return Reply(200, {"disputeServiceResult": {"success": False, "errorMessage": str(refused)}})

    def reasons(self, dispute: Dispute, _: About) -> Json:
        supplied = {document.code for document in dispute.documents}
        return {
            "defenseReasons": [
                {
                    "defenseReasonCode": reason,
                    "satisfied": _is_satisfied(dispute, reason),
                    "defenseDocumentTypes": [
                        {"defenseDocumentTypeCode": code, "requirementLevel": level, "available": code in supplied}
                        for code, level in levels.items()
                    ],
                }
                for reason, levels in REASONS.items()
            ]
        }

    def supply(self, dispute: Dispute, asked: Supply) -> None:
        uploads = []
        for document in asked.defense_documents:
            upload = files.examine(document.content)
            upload.code = document.defense_document_type_code
            if not any(upload.code in levels for levels in REASONS.values()):
                raise Refused("Unknown defense document type")
            if document.content_type not in LARGEST_BYTES or document.content_type.partition("/")[2] != upload.kind:
                raise Refused("A defense document must be a PDF, JPG or TIFF")
            most_pages = 4 if dispute.history[-1] == "inquiry" else 19
            if upload.size > LARGEST_BYTES[document.content_type] or upload.pages > most_pages:
                raise Refused("The defense document is too large, or has too many pages")
            uploads.append(upload)
        dispute.documents = [*dispute.documents, *uploads]
        self.books.journal.save(dispute)

    def delete(self, dispute: Dispute, asked: Delete) -> None:
        dispute.documents = [each for each in dispute.documents if each.code != asked.defense_document_type]
        self.books.journal.save(dispute)

    def defend(self, dispute: Dispute, asked: Defend) -> None:
        if asked.defense_reason_code not in REASONS or not _is_satisfied(dispute, asked.defense_reason_code):
            raise Refused("The defense reason is not applicable, or lacks a required document")
        disputes.reach_stage(self.books, dispute, "INFORMATION_SUPPLIED")


def _is_satisfied(dispute: Dispute, reason: str) -> bool:
    supplied = {document.code for document in dispute.documents}
    return all(code in supplied for code, level in REASONS[reason].items() if level == "Required")
