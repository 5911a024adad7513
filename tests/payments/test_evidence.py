"""Answering a dispute through the API, on both providers."""

from base64 import b64encode
from io import BytesIO
from uuid import uuid4

import pytest
from django.test import Client as Browser
from pypdf import PdfReader, PdfWriter

from core.api.clients import issue_key
from core.db.transaction import locking
from core.ids import derived_id
from core.models import Subledger
from ops.watches import WATCHES
from payments.disputes import evidence, pdf
from payments.models import EvidenceFile, Operation
from payments.operations import claims, findings, runner
from payments.providers.adyen.disputes import url_beside
from payments.providers.disputes import JPEG, PDF, Limits
from payments.routing import adapter
from sandbox.client import ask_simulator
from tests.factories import ClientFactory, MerchantFactory
from tests.world import at_once
from wallets.models import Spend

PICTURE = b"\xff\xd8\xff\xe0 a picture"


def blank_pdf(pages, password=None):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(file := BytesIO())
    return file.getvalue()


def file(name, content):
    return {"name": name, "content": b64encode(content).decode()}


def disputed(world, payment=None, amount=400, **more):
    """The dispute's path."""
    payment = payment or world.pay()
    world.dispute(payment, amount, **more)
    return f"disputes/{world.payment(payment)['disputes'][-1]['id']}"


def at_provider(world, path):
    return ask_simulator(f"disputes/{world.get(path)['provider_reference']}").json()


def sent_record():
    reader = PdfReader(BytesIO(EvidenceFile.objects.get(position=0).content), strict=True)
    return " ".join(" ".join(page.extract_text() for page in reader.pages).split()), reader


def watched(name):
    return next(watch for watch in WATCHES if watch.name == name).read().count


def test_evidence_is_sent_once(world, provider):
    payment = world.pay(reference="order-7")
    path = disputed(world, payment)
    assert world.get(path).pick("evidence_status", "payment", "currency") == ("none", payment["id"], "EUR")

    body = {"text": "They stayed (two nights).", "files": [file("a.pdf", blank_pdf(2)), file("b.jpg", PICTURE)]}
    assert world.post(f"{path}/evidence", body, key="a")["evidence_status"] == "submitted"
    world.advance(minutes=5)
    assert world.post(f"{path}/evidence", body, key="a").replayed
    assert [world.post(f"{path}/{answer}")["code"] for answer in ("evidence", "accept")] == ["dispute_answered"] * 2

    held = at_provider(world, path)
    assert (held["submissions"], [each["kind"] for each in held["documents"]]) == (1, ["pdf", "pdf", "jpeg"])
    text, _ = sent_record()
    method = payment["method"]
    for fact in ("They stayed (two nights).", "order-7", "4.00 EUR", f"ending {method['last4']}", "a.pdf, b.jpg"):
        assert fact in text
    assert method["network_transaction_id"] in text
    assert [event["type"] for event in world.events("evidence.")] == ["evidence.requested", "evidence.succeeded"]
    world.end_dispute(held["id"], "won")
    assert world.payment(payment)["disputes"][0].items() >= {"status": "won", "evidence_status": "submitted"}.items()


@pytest.mark.parametrize("inquiry", [False, True])
def test_an_accepted_dispute_is_lost(world, provider, inquiry):
    path = disputed(world, inquiry=inquiry)
    assert world.post(f"{path}/accept")["evidence_status"] == "accepted"
    world.advance(seconds=2)
    assert world.get(path).pick("status", "evidence_status", "withdrawn") == ("lost", "accepted", 400)


def test_of_several_answers_at_once_one_goes(world, provider):
    path = disputed(world)
    replies = at_once(*(lambda answer=answer: world.post(f"{path}/{answer}") for answer in ["evidence", "accept"] * 2))
    assert sorted(reply.http for reply in replies) == [200, 409, 409, 409]
    held = at_provider(world, path)
    assert held["submissions"] + held["accepted"] == 1


@pytest.mark.parametrize("answer", ["evidence", "accept"])
@pytest.mark.parametrize("webhooks", ["come", "come late"])
def test_a_crash_after_the_provider_took_it_sends_nothing_twice(
    world, provider, monkeypatch, request, answer, webhooks
):
    path = disputed(world)
    late = request.getfixturevalue("intercepted") if webhooks == "come late" else []
    with monkeypatch.context() as patch:
        patch.setattr(runner, "record_reply", lambda *_: None)
        world.post(f"{path}/{answer}")
    world.set_clock(world.now + claims.ANSWER_LEASE)
    world.advance(minutes=1)
    outcome = "submitted" if answer == "evidence" else "accepted"
    can_tell = provider == "stripe" or webhooks == "come"
    assert world.get(path)["evidence_status"] == (outcome if can_tell else "sending")
    for deliver in late:
        deliver()
    world.advance(minutes=1)
    assert world.get(path)["evidence_status"] == outcome
    assert at_provider(world, path)["submissions"] == (answer == "evidence")
    assert not Operation.objects.filter(ended_at=None).exists()


@pytest.mark.parametrize("fault", ["lost_reply_rate", "lost_request_rate", "error_rate", "rate_limited_rate"])
def test_evidence_gets_through_faults_once(world, provider, fault):
    path = disputed(world)
    world.sim("faults", seed=3, **{fault: 0.4})
    world.post(f"{path}/evidence", {"files": [file("b.jpg", PICTURE)]})
    world.advance(minutes=1)
    world.sim("faults")
    world.advance(minutes=5)
    held = at_provider(world, path)
    assert (world.get(path)["evidence_status"], held["submissions"], len(held["documents"])) == ("submitted", 1, 2)


def test_an_answer_in_doubt_holds_up_nothing_and_a_person_can_end_it(world, provider):
    payment = world.pay()
    path = disputed(world, payment, inquiry=True)
    world.sim("faults", outage=True)
    assert world.post(f"{path}/evidence")["evidence_status"] == "sending"
    world.sim("faults")
    assert world.on(payment, "refunds", 100)["status"] in ("succeeded", "pending")
    assert world.moved()[-1] == ("refund", 100)

    operation = Operation.objects.get(kind="evidence")
    findings.check_with_provider(operation, succeeded=False)
    with locking(Subledger.of(operation.id)) as tx:
        findings.resolve(tx, tx.get(Operation, operation.id), succeeded=False, reference="", reason="Not there")
    assert world.get(path)["evidence_status"] == "failed"


def test_a_refused_sending_is_mended_and_sent_again(world, provider, monkeypatch):
    path = disputed(world)
    with monkeypatch.context() as patch:
        lax = Limits(file_bytes={PDF: 10**7, JPEG: 10**7}, total_bytes=10**7, pages=99)
        patch.setattr(adapter(provider).disputes, "limits", lambda **_: lax)
        failed = world.post(f"{path}/evidence", {"files": [file("long.pdf", blank_pdf(30))]})
    assert (failed["evidence_status"], "pages" in failed["evidence_problem"]) == ("failed", True)
    assert watched("failed_dispute_answers") == 1
    assert world.post(f"{path}/evidence").pick("evidence_status", "evidence_problem") == ("submitted", "")
    assert len(at_provider(world, path)["documents"]) == 1


def test_adyens_defense_reason_can_be_chosen(world):
    world.provider = "adyen"
    path = disputed(world)
    assert "GoodsWereAsDescribed" in world.post(f"{path}/evidence", {"defense_reason": "Other"})["evidence_problem"]
    assert world.post(f"{path}/evidence", {"defense_reason": "GoodsWereAsDescribed"})["evidence_status"] == "submitted"


def test_an_answered_inquiry_that_becomes_a_chargeback_takes_a_new_answer(world, provider):
    path = disputed(world, inquiry=True)
    world.post(f"{path}/evidence")
    world.advance(days=1)
    world.sim(f"disputes/{world.get(path)['provider_reference']}", result="open")
    world.advance(seconds=2)
    assert world.get(path).pick("status", "evidence_status") == ("open", "none")
    assert world.post(f"{path}/evidence")["evidence_status"] == "submitted"
    assert at_provider(world, path)["submissions"] == 2


def test_an_answer_at_the_dashboard_counts(world):
    world.provider = "adyen"
    path = disputed(world)
    world.sim(f"disputes/{world.get(path)['provider_reference']}/stages", event="INFORMATION_SUPPLIED")
    world.advance(seconds=2)
    assert world.get(path).pick("status", "evidence_status") == ("open", "submitted")


def test_a_decided_or_overdue_dispute_takes_no_evidence(world, provider):
    decided, overdue = disputed(world), disputed(world)
    world.end_dispute(world.get(decided)["provider_reference"], "won")
    assert world.post(f"{decided}/accept")["code"] == "dispute_closed"
    world.advance(days=15)
    assert world.post(f"{overdue}/evidence")["code"] == "dispute_closed"


def test_a_file_past_the_limits_is_refused_by_name(world, provider):
    path = disputed(world)
    bad = {
        "notes.pdf": b"plain text",
        "heavy.pdf": blank_pdf(1) + bytes(4_500_000 if provider == "stripe" else 2_000_000),
        "long.pdf": blank_pdf(19),
        "locked.pdf": blank_pdf(1, "secret"),
        "scan": b"II*\0" if provider == "stripe" else b"\x89PNG\r\n\x1a\n",
        "empty.pdf": b"",
    }
    for name, content in bad.items():
        reply = world.post(f"{path}/evidence", {"files": [file("good.jpg", PICTURE), file(name, content)]})
        assert (reply.http, name in reply["detail"]) == (400, True), reply
    assert "8.jpg" in world.post(f"{path}/evidence", {"files": [file(f"{n}.jpg", PICTURE) for n in range(9)]})["detail"]
    assert "x.pdf" in world.post(f"{path}/evidence", {"files": {"x.pdf": "not Base64!"}})["detail"]
    assert world.post(f"{path}/evidence", {"text": "Card 4111 1111 1111 1111"})["field"] == "text"
    assert world.post(f"{path}/evidence", b" " * (20 * 2**20 + 1))["code"] == "too_large"
    assert world.get(path)["evidence_status"] == "none"

    large = b64encode(PICTURE + bytes(3_000_000)).decode()
    files = [{"filename": "large.jpg", "data": f"data:image/jpeg;base64,{large}", "content_type": "image/jpeg"}]
    assert world.post(f"{path}/evidence", {"files": files})["evidence_status"] == "submitted"


def test_a_bound_client_sees_only_its_own_disputes(world):
    MerchantFactory(id="other")
    theirs, own = disputed(world), disputed(world, world.pay(merchant="other"))
    key = issue_key(ClientFactory(merchant="other"))
    assert [f"disputes/{row['id']}" for row in world.get("disputes", api_key=key)["results"]] == [own]
    assert (len(world.all_pages("disputes?limit=1&status=open")), world.all_pages("disputes?status=won")) == (2, [])
    calls = [("GET", ""), ("GET", "/evidence.pdf"), ("POST", "/evidence"), ("POST", "/accept")]
    assert [world.request(method, theirs + end, api_key=key).http for method, end in calls] == [404] * 4
    assert world.get(f"disputes/{uuid4()}").http == world.get("disputes/none").http == 404
    preview = Browser().get(f"/v1/{own}/evidence.pdf", headers={"Authorization": f"Bearer {key}"})
    assert preview.getvalue().startswith(b"%PDF-")


def test_a_deadline_that_comes_near_is_watched_until_it_is_answered(world, provider):
    path = disputed(world)
    world.advance(days=10)
    assert watched("dispute_deadlines") == 0
    world.advance(days=2)
    assert watched("dispute_deadlines") == 1
    world.post(f"{path}/evidence")
    assert watched("dispute_deadlines") == 0


def test_a_bookings_record_has_its_dates_policy_and_changes(world, provider):
    plan = world.book(cancellation_policy=[{"days_before_check_in": 7, "refund_percent": 80}])
    world.post("plans/b1/changes", {"total": 50_000})
    world.post("plans/b1/cancel", {"reason": "A no-show"})
    world.post(f"{disputed(world, plan['charges'][0]['attempts'][0]['payment'])}/evidence")
    text, _ = sent_record()
    for fact in (plan["check_in"], "80% back until 7 days", "from 400.00 EUR to 500.00 EUR", "Cancelled. A no-show"):
        assert fact in text


@pytest.mark.parametrize("inquiry", [False, True])
def test_a_busy_wallets_record_stays_within_the_limits(world, provider, inquiry):
    purchase = world.buy(player="игрок")
    spend = world.spend(10, player="игрок", item="剣")
    world.post(f"wallets/игрок/spends/{spend['id']}/delivery", {"result": "delivered"})
    path = disputed(world, purchase["payment"], 100, inquiry=inquiry)
    row = vars(Spend.objects.get()) | {"item": "🐉" * 128, "created_at": world.now}
    del row["_state"]
    copies = [Spend(**row | {"id": derived_id(row["subledger"], number)}) for number in range(1000)]
    Spend.objects.bulk_create(copies)

    assert world.post(f"{path}/evidence")["evidence_status"] == "submitted"
    Spend.objects.exclude(pk=spend["id"]).delete()
    text, reader = sent_record()
    assert len(reader.pages) <= (4 if (provider, inquiry) == ("adyen", True) else 19)
    for fact in ("[igrok]", "10 delivered [Jian]", "1,001 items, for 10,010 credits", "more are on record"):
        assert fact in text


@pytest.mark.parametrize(
    "text", ["Łódź", "مرحبا", "日本語" * 99, "a\u200bb\x07", "\U000e0041", "e\u0301 ) Tj \\", "x" * 999]
)
def test_any_text_is_shown_within_the_page_and_kept(text):
    pages = pdf.lay_out([pdf.Section("Title", text=text)], evidence.MOST_ROWS)
    lines = pages[0][1:]
    assert all(sum(len(run.shown) for run in line.runs) <= pdf.COLUMNS for line in lines)
    kept = "".join(run.original or run.shown for line in lines for run in line.runs)
    assert kept.startswith(text.replace("e\u0301", "é"))
    assert "?" not in PdfReader(BytesIO(pdf.write(pages, "Footer")), strict=True).pages[0].extract_text()


def test_adyens_disputes_are_in_the_environment_of_its_checkout():
    urls = [
        "https://checkout-test.adyen.com",
        "https://a-test-checkout-live.adyenpayments.com/checkout",
        "http://sim/a",
    ]
    assert url_beside("http://sim:8000").startswith("http://sim:8000/ca/")
    assert [url_beside(f"{url}/v72").partition("/ca/")[0] for url in urls] == [
        "https://ca-test.adyen.com",
        "https://ca-live.adyen.com",
        "http://sim/a",
    ]
