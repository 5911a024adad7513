"""Answers a dispute at Stripe, which takes one submission."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import stripe

from payments.providers import outcomes
from payments.providers.base import Call, EvidenceStatus, Kind, Outcome, Result
from payments.providers.disputes import JPEG, PDF, PNG, DisputeDesk, Document, Limits, refused
from payments.providers.methods import dig
from payments.providers.stripe.objects import Json

SUBMITTED_BY = "quittance_evidence"  # The metadata field that tells our submission from one at the dashboard.
AWAITING = ("needs_response", "warning_needs_response")
TOTAL_BYTES = 4_500_000
# Each takes one file. The most general come first, since we do not know what a file shows.
FILE_FIELDS = (
    *("uncategorized_file", "service_documentation", "customer_communication", "receipt", "cancellation_policy"),
    *("refund_policy", "customer_signature", "duplicate_charge_documentation", "shipping_documentation"),
)
DONE = Outcome(result=Result.SUCCEEDED)


class StripeDisputes(DisputeDesk):
    def __init__(self, client: stripe.StripeClient) -> None:
        self._api = client.v1

    def limits(self, *, is_inquiry: bool) -> Limits:
        return Limits(file_bytes=dict.fromkeys((PDF, JPEG, PNG), TOTAL_BYTES), total_bytes=TOTAL_BYTES)

    def send(self, call: Call, documents: Sequence[Document], *, is_repeat: bool) -> Outcome:
        outcome = _guarded(lambda: self._send(call, documents))
        if is_repeat and outcome.code == "refused":  # An earlier sending may have got in just ahead of this one.
            found = self.look_up(call)
            return outcome if found.result is Result.ABSENT else found
        return outcome

    def look_up(self, call: Call) -> Outcome:
        return _guarded(lambda: self._standing(call, self._read(call)))

    def _read(self, call: Call) -> Json:
        return self._api.disputes.retrieve(call.dispute_reference).to_dict()

    def _standing(self, call: Call, dispute: Json) -> Outcome:
        is_ours = dig(dispute, "metadata", SUBMITTED_BY) == call.key
        if call.kind is Kind.EVIDENCE and is_ours and dispute["evidence_details"]["submission_count"]:
            return DONE
        if call.kind is Kind.ACCEPTANCE and dispute["status"] == "lost":
            return DONE
        if dispute["status"] in AWAITING:
            return outcomes.ABSENT
        return refused(f"Stripe takes no answer, since the dispute is {dispute['status']}.", "dispute_closed")

    def _send(self, call: Call, documents: Sequence[Document]) -> Outcome:
        dispute = self._read(call)
        if (standing := self._standing(call, dispute)).result is not Result.ABSENT:
            return standing
        disputes, reference = self._api.disputes, call.dispute_reference
        options: stripe.RequestOptions = {"idempotency_key": call.key}
        if call.kind is Kind.ACCEPTANCE:
            disputes.close(reference, {}, options)
            return DONE
        # Each upload has a new ID. So the evidence is staged first, and the call with the key never differs.
        evidence: Any = _clearing(dispute) | dict(zip(FILE_FIELDS, map(self._upload, documents), strict=False))
        if call.text:
            evidence["uncategorized_text"] = call.text
        disputes.update(reference, {"evidence": evidence, "submit": False})
        disputes.update(reference, {"submit": True, "metadata": {SUBMITTED_BY: call.key}}, options)
        return DONE

    def _upload(self, document: Document) -> str:
        file = BytesIO(document.content)
        file.name = f"evidence.{document.content_type.partition('/')[2]}"
        return self._api.files.create({"file": file, "purpose": "dispute_evidence"}).id


def _clearing(dispute: Json) -> Json:
    """Stripe keeps a field until it is emptied, so an earlier answer's files would go too, and count to the limits."""
    filled = [field for field in (*FILE_FIELDS, "uncategorized_text") if dig(dispute, "evidence", field)]
    return dict.fromkeys(filled, "") if FILE_FIELDS[0] in filled else {}  # Our own PDF is always in the first.


def _guarded(ask: Callable[[], Outcome]) -> Outcome:
    try:
        return ask()
    except stripe.StripeError as error:
        kind, code, message = (dig(error.json_body, "error", name) for name in ("type", "code", "message"))
        if error.http_status in (400, 404, 413) and kind == "invalid_request_error":
            return refused(message or code)
        if error.http_status:
            return outcomes.inconclusive(error.http_status, error.headers or {}, str(code or kind))
        return outcomes.unanswered(error)
    except Exception as error:
        return outcomes.unanswered(error)


def evidence_status(dispute: Json) -> EvidenceStatus | None:
    if dispute["status"] in AWAITING:
        return EvidenceStatus.NONE
    is_submitted = dispute["status"].endswith("under_review") or dig(dispute, "evidence_details", "submission_count")
    return EvidenceStatus.SUBMITTED if is_submitted else None
