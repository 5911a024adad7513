"""Puts an answer's documents together: Quittance's own PDF, and then the files that were added, within the limits."""

from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO

import msgspec
from pypdf import PdfReader

from core import clock
from core.db.transaction import Transaction, reading
from core.money import display
from core.refusals import Invalid
from payments import products
from payments.disputes import pdf
from payments.disputes.pdf import Section
from payments.models import Dispute, Merchant, Operation, Payment
from payments.providers.base import ANSWERS, DisputeStatus, Kind
from payments.providers.disputes import JPEG, PDF, PNG, TIFF, Document, Limits
from payments.providers.methods import Method
from payments.routing import connected

OWN_NAME = "payment-record.pdf"
LONGEST_TEXT = 20_000  # Stripe's limit for one field.
MOST_ROWS = 200  # Of one table. A bank's reviewer reads no more.
SIGNATURES = {b"%PDF-": PDF, b"\xff\xd8\xff": JPEG, b"\x89PNG\r\n\x1a\n": PNG, b"II*\0": TIFF, b"MM\0*": TIFF}


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def read_file(name: str, content: bytes) -> Document:
    """A file's type is what its first bytes say, whatever its name is."""
    kind = next((kind for start, kind in SIGNATURES.items() if content.startswith(start)), "")
    try:
        reader = PdfReader(BytesIO(content)) if kind == PDF else None
        pages = 0 if reader and reader.is_encrypted else max(len(reader.pages), 1) if reader else 1
    except Exception:  # Its pages cannot be counted, so the provider has the last word on it.
        pages = 0 if b"/Encrypt" in content else 1
    if not pages:
        raise Invalid("files", f"{name} is encrypted, so the bank could not read it")
    return Document(name, kind, content, pages)


def documents(dispute_id: object, text: str, files: Sequence[Document]) -> list[Document]:
    """It reads a whole wallet and holds no lock, so call it before the transaction that sends them."""
    with reading() as tx:
        dispute = tx.get(Dispute, dispute_id)
        payment = tx.get(Payment, dispute.payment_id)
        desk = connected(payment.provider, "dispute").disputes
        limits = desk.limits(is_inquiry=dispute.status == DisputeStatus.INQUIRY)
        _check_files(files, limits, payment.get_provider_display())
        sections = [*_opening(tx, dispute, payment, text, files), *_payment(tx, payment), *products.story(tx, payment)]

    room = limits.pages - sum(file.pages for file in files)
    for most_rows in (MOST_ROWS, 100, 50, 20, 5):
        if len(pages := pdf.lay_out(sections, most_rows)) <= room:
            own = Document(OWN_NAME, PDF, pdf.write(pages, f"Dispute {dispute.provider_reference}"), len(pages))
            _check_total([own, *files], limits.total_bytes, payment.get_provider_display())
            return [own, *files]
    limit = f"{payment.get_provider_display()} takes {limits.pages} pages in all"
    if len(pages) > limits.pages or not files:
        raise Invalid("text", f"With it the payment's record has {len(pages)} pages, and {limit}")
    longest = max(files, key=lambda file: file.pages)
    raise Invalid("files", f"{longest.name} has {longest.pages} pages. {limit}, of which ours need {len(pages)}")


def _check_files(files: Sequence[Document], limits: Limits, provider: str) -> None:
    for place, file in enumerate(files):
        if place == limits.added_files:
            raise Invalid("files", f"{file.name} is one file too many. An answer takes {limits.added_files}")
        if file.content_type not in limits.file_bytes:
            kinds = ", ".join(kind.partition("/")[2].upper() for kind in limits.file_bytes)
            raise Invalid("files", f"{file.name} is not of a type that {provider} takes: {kinds}")
        if len(file.content) > (most := limits.file_bytes[file.content_type]):
            raise Invalid("files", f"{file.name} has {len(file.content):,} bytes, and {provider} takes {most:,}")


def _check_total(files: Sequence[Document], most: int, provider: str) -> None:
    if (total := sum(len(file.content) for file in files)) > most:
        largest = max(files, key=lambda file: len(file.content))
        raise Invalid("files", f"With {largest.name} the files have {total:,} bytes, and {provider} takes {most:,}")


def _opening(
    tx: Transaction, dispute: Dispute, payment: Payment, text: str, files: Sequence[Document]
) -> list[Section]:
    facts: dict[str, object] = {
        "Merchant": Merchant.named(tx, payment.merchant_id).name or payment.merchant_id,
        "Dispute": dispute.provider_reference,
        "Disputed amount": display(dispute.amount, payment.currency),
        "Reason given": dispute.reason.replace("_", " "),
        "Record as of": when(clock.now()),
        "Attached": ", ".join(file.name for file in files),
    }
    statement = [Section("The merchant's statement", text=text)] if text else []
    return [Section("Response to a dispute", facts), *statement]


def _payment(tx: Transaction, payment: Payment) -> list[Section]:
    method = msgspec.convert(payment.method or {}, Method)
    facts: dict[str, object] = {
        "Made": when(payment.created_at),
        "Charged": display(payment.captured, payment.currency),
        "Refunded": display(payment.all_refunds, payment.currency) if payment.all_refunds else None,
        "Merchant's reference": payment.reference,
        "Card": str(method),
        "Started by": "the cardholder" if payment.cardholder_present else "the merchant, on a saved card",
        "3-D Secure": method.authentication.replace("_", " "),
        "ECI": method.eci,
        "Authorization code": method.authorization_code,
        "Network transaction ID": method.network_transaction_id,
        "Acquirer reference": method.acquirer_reference,
        "Card fingerprint": payment.fingerprint,
        f"{payment.get_provider_display()} reference": payment.provider_reference,
        "Charge reference": payment.charge_reference,
        "Payment ID": payment.id,
    }
    names: dict[str, str] = {Kind.AUTHORIZE: "charge" if payment.automatic else "hold", Kind.CANCEL: "release"}
    rows = [
        (
            when(operation.created_at),
            names.get(operation.kind, operation.kind),
            display(operation.amount, operation.currency),
            operation.status,
            operation.bank_reference or operation.provider_reference,
        )
        for operation in Operation.of(tx, payment)
        if operation.kind not in ANSWERS
    ]
    header = ("Time", "What", "Amount", "Result", "Reference")
    return [Section("The payment", facts), Section("On the card", header=header, rows=rows)]
