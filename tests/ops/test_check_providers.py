"""`check_providers`, against the simulator."""

from contextlib import contextmanager
from io import StringIO
from threading import Event, Thread

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from ledger.models import Entry
from ops.watches import WATCHES
from payments.models import Merchant, Payment
from payments.reconciliation.models import Break, Row
from payments.routing import adapter
from sandbox.client import tell_simulator
from sandbox.trials import judge


def run(*options):
    """Returns whether it passed, its problems, and all that it said."""
    output = StringIO()
    try:
        call_command("check_providers", *options, stdout=output)
        passed = True
    except CommandError as error:
        output.write(str(error))
        passed = False
    lines = output.getvalue().splitlines()
    return passed, [line.split(maxsplit=1)[1] for line in lines if line.startswith("  problem")], output.getvalue()


@contextmanager
def webhooks_flowing():
    done = Event()

    def tick():
        while not done.wait(0.05):
            tell_simulator("tick")

    thread = Thread(target=tick)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.fixture
def connect(world, monkeypatch):
    """Connects only that provider."""

    def connect(provider, **changes):
        monkeypatch.setattr(settings, "PROVIDERS", {provider: settings.PROVIDERS[provider] | changes})
        adapter.cache_clear()

    yield connect
    monkeypatch.undo()
    adapter.cache_clear()


def test_suitable_accounts_pass_and_nothing_moves(world):
    passed, problems, said = run()
    assert (passed, problems, world.moved()) == (True, [], [])
    assert "This was the simulator" in said
    assert settings.PROVIDERS["stripe"]["api_key"] not in said


@pytest.mark.parametrize(
    ("account", "changes", "words"),
    [
        ({"api_version": "2025-09-30.clover"}, {}, "is 2025-09-30.clover"),
        ({"webhook_events": ["charge.succeeded"]}, {}, "Add these webhook events: charge.captured"),
        ({"currencies": ["CHF"]}, {}, "cannot pay out EUR"),
        ({"plain": True}, {}, "Unset STRIPE_INCREMENTS or STRIPE_MULTICAPTURE"),
        ({}, {"api_key": "sk_test_revoked"}, "refuses STRIPE_API_KEY"),
    ],
)
def test_what_does_not_suit_at_stripe_is_said(world, connect, account, changes, words):
    world.sim("accounts", provider="stripe", **account)
    world.pay()
    world.advance(days=3)
    world.hold()
    connect("stripe", **changes)
    passed, [problem], _ = run()
    assert not passed
    assert words in problem


def test_a_wrong_address_and_a_merchant_who_cannot_be_paid_are_said(world, connect, monkeypatch):
    connect("stripe")
    Merchant.objects.update(payout_account="acct_refused")
    monkeypatch.setattr(settings, "ALLOWED_HOSTS", ["pay.example.com"])
    _, [address, merchant], _ = run()
    assert "No webhook endpoint has the path /v1/provider-webhooks/stripe" in address
    assert "The merchant shop cannot be paid" in merchant


def test_a_rehearsal_runs_each_flow_and_leaves_the_books_sound(world, provider, connect):
    world.audit_at_end = False  # The provider moves money that is not in the ledger, as for any other application.
    connect(provider)
    Merchant.objects.update(payout_provider=provider)
    world.pay()
    entries = Entry.objects.count()
    with webhooks_flowing():
        passed, problems, said = run("--rehearse", "--wait", "10")
    assert (problems, passed) == ([], True)
    assert said.count("its webhook came back") == 12
    assert {kind for kind, _ in world.moved()} == {"capture", "refund", "payout", "chargeback"}
    assert (Payment.objects.count(), Entry.objects.count()) == (1, entries)
    world.advance(days=3)
    world.run_job("reconcile_providers")
    assert (Row.objects.count() > 5, Break.objects.count(), judge.broken_invariants()) == (True, 0, [])
    assert [watch.name for watch in WATCHES if watch.read().count] == []


@pytest.mark.parametrize("claimed", [False, True])
def test_a_rehearsal_tries_the_features_of_a_plain_account(world, connect, claimed):
    world.audit_at_end = False
    world.sim("accounts", provider="stripe", plain=True)
    connect("stripe", multicapture=claimed, increments=False)
    with webhooks_flowing():
        passed, problems, _ = run("--rehearse", "--wait", "10")
    assert (passed, ["STRIPE_MULTICAPTURE" in problem for problem in problems]) == (not claimed, [True] * 2 * claimed)


def test_a_rehearsal_fails_if_no_webhook_comes_back(world, provider, connect):
    world.audit_at_end = False
    connect(provider)
    passed, problems, _ = run("--rehearse", "--wait", "0")
    assert not passed
    assert "A hold: no webhook came back. Check the endpoint, and its secret." in problems


def test_a_rehearsal_refuses_live_keys(world, provider, connect):
    simulated = settings.PROVIDERS["adyen"]["checkout_url"]
    live = {
        "stripe": {"api_key": "rk_live_1"},
        "adyen": {"checkout_url": f"{simulated}/checkout-live.adyenpayments.com"},
    }
    connect(provider, **live[provider])
    assert run("--rehearse") == (False, [], f"--rehearse needs test keys, and those of {provider} are live.")
