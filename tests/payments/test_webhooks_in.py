import itertools
from datetime import timedelta

import pytest
import requests
from django.db import connection

from core.db.transaction import locking
from payments.models import Operation, ProviderEvent
from payments.providers.base import DisputeNotice, DisputeStatus
from payments.webhooks import matching
from sandbox.trials import judge
from tests.world import START, at_once


def hear(provider, notice):
    with locking() as tx:
        matching.apply(tx, provider, notice)


def dispute_notice(payment, status, day, **changes):
    names = {"reference": f"dispute-{payment['id']}", "payment_reference": payment["provider_reference"]} | changes
    at = START + timedelta(days=day)
    return DisputeNotice(id=status, occurred_at=at, status=DisputeStatus(status), amount=400, currency="EUR", **names)


def test_a_webhook_without_the_providers_signature_changes_nothing(world, provider):
    connection.close()
    url = f"{world.site_url}/v1/provider-webhooks/{provider}"
    reply = requests.post(url, json={"notificationItems": []}, headers={"Stripe-Signature": "t=1,v1=00"}, timeout=10)
    assert (reply.status_code, reply.json()["code"]) == (401, "bad_signature")
    assert not ProviderEvent.objects.exists()


def test_a_webhook_that_comes_before_the_reply_decides_the_payment(world, provider):
    payment = world.pay(2599, "tok_webhook_first")
    assert [step["type"] for step in payment["history"]] == ["payment.captured"]
    assert ProviderEvent.objects.filter(status="applied").exists()
    assert world.funds() == (0, 2599, 0, 0)


def test_one_event_delivered_five_times_at_once_credits_once(world, provider, intercepted):
    world.buy("tok_lost_reply", credits=1200)
    world.sim("tick")
    at_once(*intercepted * 5)
    assert (ProviderEvent.objects.count(), world.wallet()["balance"]) == (1, 1200)


def test_an_event_whose_handler_crashed_is_kept_and_applied_later(world, provider, monkeypatch):
    payment = world.pay(4200, "tok_lost_reply")
    apply = matching.apply
    with monkeypatch.context() as patch:
        patch.setattr(matching, "apply", lambda *notice: (apply(*notice), 1 / 0))
        world.sim("tick")
    assert ProviderEvent.objects.get().status == "failed"
    assert (world.payment(payment)["status"], world.funds()) == ("processing", (0, 0, 0, 0))

    world.set_clock(ProviderEvent.objects.get().run_at)
    world.run_job("sweep_provider_events")
    assert (ProviderEvent.objects.get().status, world.funds()) == ("applied", (0, 4200, 0, 0))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_capture_its_failure_and_its_recapture_end_the_same_in_any_order(world, intercepted, order):
    world.provider = "adyen"
    payment = world.hold(1000, "tok_recaptured")
    world.on(payment, "captures", 1000)
    world.advance(days=3)
    assert len(intercepted) == 4
    for index in [*order, *order]:
        intercepted[1 + index]()
    assert world.payment(payment)["captured"] == 1000


def test_news_of_a_recapture_does_not_lend_an_unanswered_payment_the_captures_reference(world, intercepted):
    world.provider = "adyen"
    world.sim("faults", lost_reply_rate=1)
    payment = world.pay(1000, "tok_recaptured")
    world.set_clock(world.now + timedelta(days=3))
    world.sim("tick")
    for deliver in reversed(intercepted):
        deliver()

    named = world.movements()[0]["payment_reference"]
    assert world.payment(payment).pick("captured", "provider_reference") == (1000, named)
    assert {event.status for event in ProviderEvent.objects.all()} == {"applied"}


def test_news_of_a_refund_does_not_outlast_its_later_failure(world, provider, intercepted):
    payment = world.pay(1000, "tok_refund_fails")
    world.on(payment, "refunds", 400)
    world.advance(days=2)
    for deliver in reversed(intercepted):
        deliver()
    assert world.payment(payment)["refunded"] == 0


def test_a_dashboard_refund_whose_failure_is_heard_first_has_ended(world, provider, intercepted):
    payment = world.pay(1000, "tok_refund_fails")
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=400)
    world.advance(days=2)
    for deliver in reversed(intercepted):
        deliver()
    assert world.payment(payment)["refunded"] == 0
    assert not Operation.objects.filter(ended_at=None).exists()


def test_a_dispute_ends_the_same_when_its_events_come_backwards(world, provider, intercepted):
    payment = world.pay(1000)
    world.end_dispute(world.dispute(payment, 1000), "won")
    for deliver in reversed(intercepted):
        deliver()
    world.advance(minutes=1)
    assert [dispute["status"] for dispute in world.payment(payment)["disputes"]] == ["won"]
    assert world.payment(payment)["disputed"] == 0


@pytest.mark.parametrize(
    ("story", "status", "disputed"),
    [
        (["open", "inquiry"], "open", 400),
        (["inquiry", "open", "won"], "won", 0),
        (["open", "won", "lost"], "lost", 400),
    ],
)
def test_a_dispute_ends_the_same_in_every_order(world, story, status, disputed):
    world.audit_at_end = False  # The simulator knows nothing of these disputes.
    for order in itertools.permutations(enumerate(story)):
        payment = world.pay(1000)
        for day, news in order * 2:
            hear("stripe", dispute_notice(payment, news, day))
        payment = world.payment(payment)
        assert (payment["disputes"][0]["status"], *payment.pick("disputed", "unsettled")) == (
            (status, disputed, 1000 - disputed)
        )
    assert judge.broken_invariants() == []


def test_news_of_a_dispute_under_its_payments_reference_is_not_a_second_dispute(world):
    world.provider, world.audit_at_end = "adyen", False
    payment = world.pay(1000)
    unnamed = {"reference": payment["provider_reference"], "payment_reference": ""}
    with pytest.raises(matching.Unmatched):
        hear("adyen", dispute_notice(payment, "won", 1, **unnamed))

    hear("adyen", dispute_notice(payment, "open", 0))
    for day, news, pending in [(1, "won", 1000), (2, "lost", 600)]:
        hear("adyen", dispute_notice(payment, news, day, **unnamed))
        assert world.funds() == (0, pending, 0, 0)
    assert len(world.payment(payment)["disputes"]) == 1


def test_an_event_waits_as_long_as_its_payment_has_no_answer(world):
    world.sim("faults", lost_reply_rate=1)
    payment = world.hold(token="tok_needs_action")
    world.sim("faults", outage=True)
    for days in (8, 9, 9):
        world.set_clock(world.now + timedelta(days=days))
        world.advance()
    assert {event.status for event in ProviderEvent.objects.all()} == {"unmatched"}

    world.sim("faults")
    world.advance(days=2)
    assert world.payment(payment)["status"] == "declined"
    assert {event.status for event in ProviderEvent.objects.all()} == {"applied"}


def test_an_event_about_something_unknown_is_kept_for_a_person(world, provider):
    world.pay(token="tok_lost_reply")
    Operation.objects.all().delete()
    world.audit_at_end = False
    world.advance(days=20)
    assert list(ProviderEvent.objects.values_list("status", "run_at")) == [("unmatched", None)]
