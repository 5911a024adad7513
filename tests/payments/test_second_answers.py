"""An inquiry that is answered and then becomes a chargeback needs a second answer, which owes nothing to the first."""

import pytest

from payments.models import Dispute
from tests.payments.test_evidence import PICTURE, at_provider, blank_pdf, disputed, file


def escalate(world, path):
    world.sim(f"disputes/{world.get(path)['provider_reference']}", result="open")
    world.advance(seconds=2)


@pytest.mark.parametrize("microseconds", [0, 300_000])
def test_a_chargeback_in_the_second_of_the_answer_takes_a_new_one(world, provider, microseconds):
    path = disputed(world, inquiry=True)
    world.advance(microseconds=microseconds)
    world.post(f"{path}/evidence")
    escalate(world, path)
    assert world.get(path).pick("status", "evidence_status") == ("open", "none")
    assert world.post(f"{path}/evidence")["evidence_status"] == "submitted"


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
def test_late_news_of_an_inquirys_answer_hides_no_chargeback(world, request, order):
    world.provider = "adyen"
    path = disputed(world, inquiry=True)
    late = request.getfixturevalue("intercepted")
    world.sim(f"disputes/{Dispute.objects.get().provider_reference}/stages", event="INFORMATION_SUPPLIED")
    world.advance(minutes=1)
    escalate(world, path)
    world.advance(minutes=1)
    for deliver in late[::order]:
        deliver()
    assert world.get(path).pick("status", "evidence_status") == ("open", "none")


def test_stripe_gets_only_the_files_and_text_of_the_second_answer(world):
    path, long = disputed(world, inquiry=True), file("long.pdf", blank_pdf(15))
    world.post(f"{path}/evidence", {"text": "A first word.", "files": [file("wrong.jpg", PICTURE), long]})
    world.advance(days=1)
    escalate(world, path)
    assert world.post(f"{path}/evidence", {"files": [long]})["evidence_status"] == "submitted"
    held = at_provider(world, path)
    assert ([each["pages"] for each in held["documents"]], len(held["evidence"])) == ([1, 15], 2)
