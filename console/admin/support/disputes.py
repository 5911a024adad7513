"""A dispute's page, from which staff answer it."""

import hashlib
from io import BytesIO
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.html import format_html

from console.admin.support.payments import standing
from console.kit import actions, timeline
from console.kit.actions import Action, Effect
from console.kit.common_actions import AddNote
from console.kit.display import Badge, Button, Link, Story, Table, link, url_of, words
from console.kit.pages import page, render
from console.kit.records import RecordAdmin, admin_of
from console.roles import AGENTS, has_role
from core.card_numbers import refuse_card_numbers
from core.exports import Amount
from core.ids import derived_id
from core.money import display
from core.refusals import Invalid
from payments.disputes import answers, evidence
from payments.models import Dispute, EvidenceFile, Operation, Payment
from payments.providers.disputes import Document

LARGEST_FILE_BYTES = 20 * 2**20
ANSWERS = {
    "sending": "Our answer is on its way to the provider.",
    "submitted": "Evidence is submitted.",
    "accepted": "The dispute is accepted.",
    "failed": "Our answer did not go through.",
}


def _drafts(dispute: Dispute) -> list[Document]:
    return [file.document() for file in EvidenceFile.drafts(dispute)]


def _pages(count: int) -> str:
    return f"{count} page{'s' * (count != 1)}"


class Answer(Action):
    target: Dispute
    roles = AGENTS

    @classmethod
    def offered(cls, target: Dispute) -> bool:
        return target.awaits_answer

    def version(self) -> str:
        return f"{self.target.status} {self.target.evidence_status} {self.target.amount}"


class SendEvidence(Answer):
    label = "Send evidence"
    reason_label = "Note for the audit log, which the bank does not see"
    previews_suggestion = False
    text = forms.CharField(
        label="Statement to the bank",
        required=False,
        max_length=evidence.LONGEST_TEXT,
        widget=forms.Textarea({"rows": 8}),
        validators=[refuse_card_numbers],
    )
    defense_reason = forms.RegexField(
        r"^\w+$", required=False, max_length=128, strip=True, help_text="Adyen's code. Empty chooses its general one."
    )
    documents: list[Document] | Invalid

    def __init__(self, target: Dispute, *args: Any, **kwargs: Any) -> None:
        super().__init__(target, *args, **kwargs)
        self.fields["text"].help_text = format_html(
            'It goes into <a class="q-link" href="{}" target="_blank">our PDF</a>. Read that first.',
            reverse("admin:evidence_pdf", args=[target.pk]),
        )
        if target.payment.provider != "adyen":
            del self.fields["defense_reason"]

    @classmethod
    def suggest(cls, target: Dispute) -> dict[str, Any]:
        return {"text": target.evidence_text, "defense_reason": target.defense_reason}

    def consult(self) -> None:
        if self.is_valid():
            try:
                self.documents = evidence.documents(self.target.id, self.cleaned_data["text"], _drafts(self.target))
            except Invalid as invalid:
                self.documents = invalid

    def run(self) -> Effect:
        if isinstance(self.documents, Invalid):
            raise self.documents
        text, defense_reason = self.cleaned_data["text"], self.cleaned_data.get("defense_reason", "")
        answers.send_evidence(self.tx, self.target, self.id, self.documents, text, defense_reason)
        files = ", ".join(f"{document.name} ({_pages(document.pages)})" for document in self.documents)
        return Effect(f"Sends {files} to {words(self.target.payment.provider)}. Nothing can be added afterwards.")


class AcceptDispute(Answer):
    label = "Accept dispute"

    def run(self) -> Effect:
        answers.accept(self.tx, self.target, self.id)
        lost = Amount(self.target.amount, self.target.payment.currency)
        return Effect(f"Gives the dispute up for good. The cardholder keeps {display(*lost)}.", lost)


class RemoveFile(Answer):
    label = "Remove a file"
    previews_suggestion = False
    file = forms.ChoiceField()

    def __init__(self, target: Dispute, *args: Any, **kwargs: Any) -> None:
        super().__init__(target, *args, **kwargs)
        self.names = {str(id_): name for id_, name in EvidenceFile.drafts(target).values_list("id", "name")}
        self.fields["file"].choices = list(self.names.items())  # type: ignore[attr-defined]

    @classmethod
    def offered(cls, target: Dispute) -> bool:
        return target.awaits_answer and EvidenceFile.drafts(target).exists()

    def run(self) -> Effect:
        EvidenceFile.drafts(self.target).filter(pk=self.cleaned_data["file"]).delete()
        return Effect(f"Takes {self.names[self.cleaned_data['file']]} off the files to send.")


class FileForm(forms.Form):
    file = forms.FileField(max_length=255, help_text="A PDF or a picture. It must show no card number and no passport.")


def _dispute(dispute_id: str) -> Dispute:
    if not (dispute := Dispute.with_id(dispute_id).first()):
        raise Http404
    return dispute


@page("disputes/<dispute_id>/files/", roles=AGENTS)
def add_evidence_file(request: Any, dispute_id: str) -> HttpResponse:
    dispute, back = _dispute(dispute_id), url_of(Dispute, dispute_id)
    form = FileForm(request.POST, request.FILES) if request.method == "POST" else FileForm()
    if form.is_valid():
        try:
            _add_draft(request, dispute, form.cleaned_data["file"])
        except Invalid as invalid:
            form.add_error("file", f"{str(invalid).partition(': ')[2]}.")
        else:
            return HttpResponseRedirect(back)
    return render(request, "console/upload.html", title="Add a file", button="Add", form=form, back=back)


def _add_draft(request: HttpRequest, dispute: Dispute, upload: Any) -> None:
    if not dispute.awaits_answer:
        raise Invalid("files", "The dispute takes no more evidence")
    if upload.size > LARGEST_FILE_BYTES:
        raise Invalid("files", f"{upload.name} has {upload.size:,} bytes, which no provider takes")
    document = evidence.read_file(upload.name, upload.read())
    # Named after its content, so that a double click adds it once.
    file_id = derived_id(dispute.subledger, dispute.id, hashlib.sha256(document.content).hexdigest())
    if not EvidenceFile.with_id(file_id).exists():
        drafts = _drafts(dispute)
        evidence.documents(dispute.id, "", [*drafts, document])
        EvidenceFile.objects.bulk_create(
            [EvidenceFile.of(dispute, file_id, document, None, len(drafts))], ignore_conflicts=True
        )
        actions.log(request.user, "Add a file", dispute, f"Adds {document.name} to the files to send.")


@page("disputes/<dispute_id>/evidence.pdf")
def evidence_pdf(request: HttpRequest, dispute_id: str) -> FileResponse | HttpResponse:
    dispute = _dispute(dispute_id)
    try:
        own = evidence.documents(dispute.id, "", _drafts(dispute))[0]
    except Invalid as invalid:  # Sending would be refused for the same reason.
        messages.error(request, f"{str(invalid).partition(': ')[2]}.")
        return HttpResponseRedirect(url_of(Dispute, dispute.id))
    return FileResponse(BytesIO(own.content), filename=own.name, content_type=own.content_type)


@page("disputes/files/<file_id>")
def evidence_file(request: HttpRequest, file_id: str) -> FileResponse:
    if not (file := EvidenceFile.with_id(file_id).first()):
        raise Http404
    name = "".join(filter(str.isprintable, file.name))
    return FileResponse(BytesIO(file.content), as_attachment=True, filename=name, content_type=file.content_type)


def _files(title: str, files: list[EvidenceFile]) -> Table:
    rows = [
        [Link(file.name, reverse("admin:evidence_file", args=[file.pk])), _pages(file.pages), file.created_at]
        for file in files
    ]
    return Table(title, ["File", "Length", "Added"], rows)


@admin.register(Dispute)
class DisputeAdmin(RecordAdmin):
    title, section, icon = "Disputes", "", "gavel"
    columns = ["amount", "status", "evidence_status", "reason", "payment", "respond_by", "created_at"]
    facts = ["provider_reference", "fee", "id"]
    headings = {"evidence_status": "Answer"}
    related = ["payment"]
    currency_from = "payment.currency"
    record_actions = [RemoveFile, SendEvidence, AcceptDispute, AddNote]

    def show_payment(self, row: Dispute) -> Link | None:
        return link(Payment, row.payment_id, row.payment.reference or "Payment")

    def show_reason(self, row: Dispute) -> str:
        return words(row.reason)

    def show_evidence_status(self, row: Dispute) -> Badge:
        return Badge(row.evidence_status)

    def show_fee(self, row: Dispute) -> Amount | None:
        return Amount(row.fee, row.fee_currency) if row.fee else None

    def record_buttons(self, request: HttpRequest, row: Dispute) -> list[Button]:
        own = [Button("View our PDF", reverse("admin:evidence_pdf", args=[row.pk]))] if row.awaits_answer else []
        if row.awaits_answer and has_role(request.user, AGENTS):
            own.append(Button("Add a file", reverse("admin:add_evidence_file", args=[row.pk])))
        return [*own, *super().record_buttons(request, row)]

    def story(self, request: HttpRequest, row: Dispute) -> Story:
        calls = list(
            Operation.within(row.subledger).filter(payment=row.payment_id, dispute=row.id).order_by("position")
        )
        files = list(EvidenceFile.within(row.subledger).filter(dispute=row).defer("content").order_by("position"))
        drafts = [file for file in files if not file.operation and row.awaits_answer]
        subjects = [row.id, row.payment_id]
        return Story(
            ["Dispute of", Amount(row.amount, row.payment.currency)],
            " ".join(filter(None, [standing(row.payment), ANSWERS.get(row.evidence_status), row.evidence_problem])),
            tables=[
                _files("Files to send with our PDF", drafts),
                _files(
                    "Files of the last answer", [file for file in files if calls and file.operation == calls[-1].id]
                ),
                admin_of(Operation).table(calls, "Answers", ["kind", "status", "tries", "created_at"]),
            ],
            timeline=timeline.of_case(request.user, row.subledger, [row.payment], only=subjects),
        )


@admin.register(EvidenceFile)
class EvidenceFileAdmin(RecordAdmin):
    title, section, icon = "Evidence files", "Records", "attach_file"
    columns = ["name", "dispute", "pages", "created_at"]
    facts = ["download", "content_type", "operation"]
    order = "id"

    def with_related(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.defer("content")

    def show_download(self, row: EvidenceFile) -> Link:
        return Link(row.name, reverse("admin:evidence_file", args=[row.pk]))
