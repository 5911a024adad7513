"""Webhooks that we cannot read, have no rule for, or have no part in."""

import uuid

import pytest

from payments.models import ProviderEvent
from sandbox.trials import judge
from tests.console.staff import Staff
from tests.console.test_operations import alarms
from tests.payments.reconciliation.conftest import Finance
from tests.payments.signed import adyen_item, from_adyen, from_stripe


def dismiss(event):
    page = Staff("operator").open(ProviderEvent, event.pk)
    page.click("Dismiss webhook").confirm()
    return page


def test_an_unreadable_adyen_item_is_kept_once_and_its_neighbour_is_applied(world):
    world.provider = "adyen"
    payment = world.hold(5000)
    for _ in range(2):
        from_adyen(adyen_item("REFUND", payment, 100, eventDate="soon"), adyen_item("CANCELLATION", payment, 5000))
    assert (world.payment(payment)["status"], alarms()) == ("cancelled", {"unapplied_webhooks": 1})
    assert "soon" in dismiss(ProviderEvent.objects.get(status="unmatched"))
    assert alarms() == {}


def test_an_unreadable_stripe_event_is_shown_without_its_secret(world):
    from_stripe("payment_intent.payment_failed", {"id": "pi_1", "client_secret": "pi_1_secret_abc", "amount": 5})
    assert alarms() == {"unapplied_webhooks": 1}
    event = ProviderEvent.objects.get()
    assert "secret_abc" not in str(event.notice)
    assert "last_payment_error" in dismiss(event)
    assert alarms() == {}


def test_an_event_with_no_rule_goes_to_a_person_only_if_it_is_about_us(world, provider):
    ours = world.pay(5000)
    for number, payment in enumerate([{"provider_reference": "someone-elses"}, ours]):
        assert alarms() == {}
        if provider == "stripe":
            from_stripe("charge.novelty", {"id": "ch_1", "payment_intent": payment["provider_reference"]})
        else:
            from_adyen(adyen_item("HANDLED_EXTERNALLY", payment, 5000, f"PSP{number}"))
    assert alarms() == {"unapplied_webhooks": 1}
    assert "has no rule for" in dismiss(ProviderEvent.objects.get(status="unmatched"))
    assert alarms() == {}


def test_another_application_and_a_saved_card_raise_no_alert(world, provider, tmp_path):
    world.audit_at_end, world.idle_jobs = False, ()  # The provider moves money that is not ours.
    world.sim("bank-payouts", provider=provider)
    world.pay(5000)
    world.sim("cards", provider=provider)
    theirs = world.sim("payments", provider=provider, amount=20_000)
    world.sim("refunds", amount=1000, **theirs)
    dispute = world.sim("disputes", amount=2000, **theirs)["id"]
    world.end_dispute(dispute, "won")
    assert alarms() == {}
    assert not ProviderEvent.objects.filter(run_at__isnull=False).exists()

    world.advance(days=3)
    assert (alarms(), world.funds(), judge.broken_invariants()) == ({}, (0, 0, 5000, 0), [])
    books = Finance(world, tmp_path).books()
    assert (books["provider_fees"], books["provider_balance"]) == ({"stripe": 145, "adyen": 100}[provider], 0)


def test_another_applications_row_is_a_break_only_until_its_webhook_comes(world, provider, tmp_path):
    world.audit_at_end, finance = False, Finance(world, tmp_path)
    world.sim("payments", provider=provider, amount=20_000)
    assert finance.counts() == (1, 0, 1)
    world.advance()
    world.run_job("reconcile_providers")
    assert (finance.counts(), alarms()) == ((1, 1, 0), {})


def test_another_applications_transfer_and_random_references_are_passed_over(world):
    from_stripe("transfer.reversed", {"id": "tr_1", "amount_reversed": 5, "currency": "eur"})
    from_adyen(adyen_item("AUTHORISATION", {"provider_reference": ""}, 500, merchantReference=str(uuid.uuid4())))
    assert list(ProviderEvent.objects.values_list("status", "run_at")) == [("not_ours", None)] * 2


@pytest.mark.parametrize("action", ["refunds", "disputes"])
def test_news_of_a_payment_whose_answer_we_lack_is_not_lost(world, provider, intercepted, action):
    world.sim("faults", lost_reply_rate=1)
    payment = world.pay(5000)
    world.sim("faults", outage=True)
    world.sim(action, provider_reference=world.movements()[0]["payment_reference"], amount=700)
    world.advance()
    intercepted[1]()
    world.advance(minutes=10)
    world.sim("faults")
    world.advance(hours=1)
    assert sum(world.payment(payment).pick("refunded", "disputed")) == 700
