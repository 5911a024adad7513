from django.core.files.uploadedfile import SimpleUploadedFile

from payments.models import Dispute, EvidenceFile, Payment
from tests.console.staff import Staff
from tests.payments.test_evidence import PICTURE, at_provider, blank_pdf, disputed


def test_staff_read_the_pdf_add_files_and_send_once(world, provider, support):
    path = disputed(world)
    page = support.open(Dispute, Dispute.objects.get().pk)
    assert support.browser.get(page.href("View our PDF")).getvalue().startswith(b"%PDF-")

    upload = page.click("Add a file")
    assert "long.pdf has 19 pages" in upload.submit(file=SimpleUploadedFile("long.pdf", blank_pdf(19)))
    for name, content in [("key.jpg", PICTURE), ("key.jpg", PICTURE), ("wrong.pdf", blank_pdf(1))]:
        page = upload.submit(file=SimpleUploadedFile(name, content))
    page = page.click("Remove a file").confirm(file=EvidenceFile.objects.get(name="wrong.pdf").pk)

    review = page.click("Send evidence").submit(text="They stayed.")
    assert "Sends payment-record.pdf (1 page), key.jpg (1 page) to" in review
    assert at_provider(world, path)["submissions"] == 0
    review.submit(text="They stayed.")
    page = review.submit(text="They stayed.")
    assert "Evidence is submitted." in page
    assert (page.href("Send evidence"), page.href("Remove a file")) == (None, None)
    assert support.browser.get(page.href("key.jpg")).getvalue() == PICTURE
    held = at_provider(world, path)
    assert (held["submissions"], len(held["documents"])) == (1, 2)


def test_a_near_deadline_shows_on_home_until_the_dispute_is_accepted(world, provider, support):
    path = disputed(world)
    world.advance(days=12)
    assert "Each is lost within three days" in support.open("/admin/")
    support.open(Dispute, Dispute.objects.get().pk).click("Accept dispute").confirm()
    world.advance(seconds=2)
    assert world.get(path).pick("status", "evidence_status") == ("lost", "accepted")
    assert "Each is lost within three days" not in support.open("/admin/")


def test_an_auditor_reads_and_cannot_answer(world, support):
    disputed(world)
    own = support.open(Dispute, Dispute.objects.get().pk)
    auditor = Staff("auditor")
    assert [auditor.open(own.href(label)).http for label in ("Add a file", "Send evidence")] == [403, 403]
    assert "Visa ending" in auditor.open(Payment, Dispute.objects.get().payment_id)


def test_a_provider_that_is_not_connected_is_named_in_place_of_the_pdf(world, support, settings):
    disputed(world)
    pdf = support.open(Dispute, Dispute.objects.get().pk).href("View our PDF")
    settings.PROVIDERS = {"adyen": settings.PROVIDERS["adyen"]}
    assert "stripe is not connected" in support.open(pdf)
