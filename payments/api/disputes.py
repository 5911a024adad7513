import binascii
from base64 import b64decode
from collections.abc import Callable
from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.http import StreamingHttpResponse
from msgspec import Meta

from core.api.clients import sees
from core.api.paging import Page, PageQuery, newest_first
from core.api.routing import ApiRequest, Routes, found
from core.card_numbers import refuse_card_numbers
from core.db.transaction import Transaction, reading
from core.fields import TEXT_PATTERN, Body, Name, fill
from core.models import Subledger
from core.refusals import Invalid
from payments.api.payments import DisputeView, Nothing
from payments.disputes import answers, evidence
from payments.models import Dispute, Payment
from payments.providers.base import DisputeStatus, EvidenceStatus
from payments.providers.disputes import PDF, Document

route = Routes("payments")

LARGEST_EVIDENCE_BYTES = 20 * 2**20  # More than a provider takes, so that a file is refused by its name.
FileName = Annotated[str, Meta(pattern=TEXT_PATTERN, min_length=1, max_length=255)]
Base64 = Annotated[str, Meta(description="In Base64.")]


class NewFile(Body):
    name: FileName | None = None
    content: Base64 | None = None
    filename: Annotated[FileName | None, Meta(description="The same as `name`.")] = None
    data: Annotated[str | None, Meta(description="The same as `content`.")] = None
    content_base64: Annotated[str | None, Meta(description="The same as `content`.")] = None
    content_type: Annotated[str | None, Meta(description="Not needed, since the content tells.")] = None


class NewEvidence(Body):
    text: Annotated[str, Meta(pattern=TEXT_PATTERN, max_length=evidence.LONGEST_TEXT)] | None = None
    files: (
        Annotated[list[NewFile], Meta(max_length=100)] | Annotated[dict[FileName, Base64], Meta(max_length=100)] | None
    ) = None
    defense_reason: Annotated[Name | None, Meta(description="Adyen's code, in place of its general one.")] = None


class DisputeQuery(PageQuery):
    merchant: Name | None = None
    status: DisputeStatus | None = None
    evidence_status: EvidenceStatus | None = None


class DisputeRecord(DisputeView):
    payment_id: UUID = msgspec.field(name="payment")
    merchant: str
    currency: str
    provider: str
    created_at: datetime

    @property
    def processing(self) -> bool:
        return self.evidence_status == EvidenceStatus.SENDING


def _present(dispute: Dispute, payment: Payment) -> DisputeRecord:
    return fill(
        DisputeRecord, dispute, merchant=payment.merchant_id, currency=payment.currency, provider=payment.provider
    )


def _show(tx: Transaction, dispute_id: object) -> DisputeRecord:
    dispute = tx.get(Dispute, dispute_id)
    return _present(dispute, tx.get(Payment, dispute.payment_id))


def _visible(call: ApiRequest, dispute_id: str) -> DisputeRecord:
    with reading() as tx:
        shown = _show(tx, found(tx.find(Dispute, dispute_id)).id)
    return found(shown if sees(call.client, shown.merchant) else None)


def _answer(call: ApiRequest, dispute_id: UUID, act: Callable[[Transaction, Dispute, UUID], None]) -> DisputeRecord:
    return call.once(
        Subledger.of(dispute_id),
        lambda tx, request_id: act(tx, tx.get(Dispute, dispute_id), request_id),
        lambda tx, _: _show(tx, dispute_id),
        wait=True,
    )


def _decoded(files: list[NewFile] | dict[str, str]) -> list[Document]:
    documents = []
    for place, file in enumerate([NewFile(*pair) for pair in files.items()] if isinstance(files, dict) else files):
        name, content = file.name or file.filename, file.content or file.data or file.content_base64 or ""
        if not name:
            raise Invalid(f"files[{place}].name", "Expected the file's name")
        encoded = "".join(content.rpartition(";base64,")[2].split())  # It may be a data URL, or broken into lines.
        try:
            decoded = b64decode(encoded.replace("-", "+").replace("_", "/") + "=" * (-len(encoded) % 4), validate=True)
        except (binascii.Error, ValueError):
            decoded = b""
        if not decoded:
            raise Invalid(f"files[{place}].content", f"Expected the content of {name}, in Base64")
        documents.append(evidence.read_file(name, decoded))
    return documents


@route("GET", "disputes")
def list_disputes(call: ApiRequest, query: DisputeQuery) -> Page[DisputeRecord]:
    """Newest first."""
    wanted = {"status": query.status, "evidence_status": query.evidence_status}
    disputes = Dispute.objects.filter(**{name: value.value for name, value in wanted.items() if value})
    for merchant in filter(None, (call.client.merchant, query.merchant)):
        disputes = disputes.filter(payment__merchant=merchant)
    disputes = disputes.select_related("payment").defer("evidence_text")
    return newest_first(call, query, disputes, lambda dispute: _present(dispute, dispute.payment))


@route("GET", "disputes/<dispute>")
def get_dispute(call: ApiRequest, dispute: Name) -> DisputeRecord:
    return _visible(call, dispute)


@route("GET", "disputes/<dispute>/evidence.pdf")
def preview_evidence(call: ApiRequest, dispute: Name) -> Annotated[StreamingHttpResponse, "application/pdf"]:
    """What Quittance itself would send now."""
    [own] = evidence.documents(_visible(call, dispute).id, "", [])
    return StreamingHttpResponse([own.content], content_type=PDF)


@route(
    "POST", "disputes/<dispute>/evidence", keyed=True, fingerprint="send_evidence", largest_body=LARGEST_EVIDENCE_BYTES
)
def send_evidence(call: ApiRequest, dispute: Name, body: NewEvidence) -> DisputeRecord:
    """Sends the text and the files, with a PDF of what Quittance knows of the payment. A dispute takes one answer."""
    dispute_id, text = _visible(call, dispute).id, body.text or ""
    try:
        refuse_card_numbers(text)
    except ValidationError as error:
        raise Invalid("text", error.messages[0]) from None
    documents = evidence.documents(dispute_id, text, _decoded(body.files or []))

    def act(tx: Transaction, disputed: Dispute, request_id: UUID) -> None:
        answers.send_evidence(tx, disputed, request_id, documents, text, body.defense_reason or "")

    return _answer(call, dispute_id, act)


@route("POST", "disputes/<dispute>/accept", keyed=True, fingerprint="accept_dispute")
def accept_dispute(call: ApiRequest, dispute: Name, body: Nothing) -> DisputeRecord:
    """Gives the dispute up, for good."""
    return _answer(call, _visible(call, dispute).id, answers.accept)
