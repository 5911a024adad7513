"""Stripe's calls that answer a dispute, and its file uploads."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from sandbox.simulator import disputes, files
from sandbox.simulator.books import Books
from sandbox.simulator.records import Dispute, Upload
from sandbox.simulator.stripe import objects, params
from sandbox.simulator.wire import Endpoint, Rejected, Reply, Request

LARGEST_FILE_BYTES, ALL_FILES_BYTES, MOST_PAGES = 5_000_000, 4_500_000, 19
FileField = Literal[
    "cancellation_policy",
    "customer_communication",
    "customer_signature",
    "duplicate_charge_documentation",
    "receipt",
    "refund_policy",
    "service_documentation",
    "shipping_documentation",
    "uncategorized_file",
]


class NewFile(params.Params, kw_only=True):
    purpose: bytes
    file: bytes


class Update(params.Params, kw_only=True):
    evidence: dict[FileField | Literal["uncategorized_text"], Annotated[str, Meta(max_length=20_000)]] = {}
    metadata: params.Metadata = {}
    submit: bool = True


class DisputeCalls:
    def __init__(self, books: Books) -> None:
        self.books = books

    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        return [
            ("POST", "/v1/files", self.upload),
            ("GET", "/v1/disputes/{id}", lambda request: self._reply(self._dispute(request))),
            ("POST", "/v1/disputes/{id}", self.update),
            ("POST", "/v1/disputes/{id}/close", self.close),
        ]

    def upload(self, request: Request) -> Reply:
        asked = msgspec.convert(request.params, NewFile)
        upload = files.examine(asked.file)
        if asked.purpose != b"dispute_evidence":
            raise _refusal("Invalid purpose.")
        if upload.kind not in ("pdf", "jpeg", "png") or upload.size > LARGEST_FILE_BYTES:
            raise _refusal("Evidence must be a PDF, JPEG or PNG of at most 5 MB.")
        self.books.journal.save(upload)
        return Reply(200, {"id": upload.id, "object": "file", "purpose": "dispute_evidence", "size": upload.size})

    def update(self, request: Request) -> Reply:
        asked, dispute = msgspec.convert(request.params, Update, strict=False), self._unanswered(request)
        evidence = {name: value for name, value in (dispute.evidence | asked.evidence).items() if value}  # "" unsets.
        stored = self.books.journal.table(Upload)
        ids = [value for name, value in evidence.items() if name != "uncategorized_text"]
        if not stored.keys() >= set(ids):
            raise _refusal("No such file upload.")
        uploads = [stored[id_] for id_ in ids]
        if sum(each.size for each in uploads) > ALL_FILES_BYTES or sum(each.pages for each in uploads) > MOST_PAGES:
            raise _refusal("The evidence is over 4.5 MB, or over 19 pages.")
        if self.books.now > dispute.created_at + disputes.TIME_TO_RESPOND:
            raise _refusal("The evidence is past its due date.")
        dispute.evidence, dispute.documents = evidence, uploads
        dispute.metadata = dispute.metadata | asked.metadata
        self.books.journal.save(dispute)
        if asked.submit:
            disputes.reach_stage(self.books, dispute, "INFORMATION_SUPPLIED")
        return self._reply(dispute)

    def close(self, request: Request) -> Reply:
        msgspec.convert(request.params, params.Params)
        disputes.accept(self.books, dispute := self._unanswered(request))
        return self._reply(dispute)

    def _dispute(self, request: Request) -> Dispute:
        dispute = self.books.disputes.get(request.id)
        if not dispute or dispute.provider != "stripe":
            raise _refusal("No such dispute.", 404)
        return dispute

    def _unanswered(self, request: Request) -> Dispute:
        if not (dispute := self._dispute(request)).awaits_answer:
            raise _refusal("This dispute is already closed, or under review.")
        return dispute

    def _reply(self, dispute: Dispute) -> Reply:
        return Reply(200, objects.dispute(self.books, dispute))


def _refusal(message: str, status: int = 400) -> Rejected:
    return Rejected(Reply(status, {"error": {"type": "invalid_request_error", "message": message}}))
