"""The seeded simulation passes, replays, and fails once any of five guards is taken away."""

import re
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db import connection

from ledger.models import Balance
from payments.models import Operation
from payments.operations import runner
from sandbox.trials import judge, simulation, workload
from sandbox.trials.simulation import simulate
from sandbox.wipe import wipe_database
from wallets import lots, purchases
from wallets.models import Lot

pytestmark = pytest.mark.usefixtures("site_url")


def test_crashes_and_faults_double_nothing_and_lose_nothing():
    result = simulate(seed=1, operations=120)

    assert result.findings == []
    assert {"payment", "plan", "purchase", "spend"} <= set(result.operations)
    assert {"crash before a commit", "crash after a commit", "crash after a provider call"} <= set(result.mishaps)


def test_a_seed_replays_every_answer_and_every_movement():
    first, again = simulate(seed=2, operations=20), simulate(seed=2, operations=20)

    assert first.findings == []
    assert first == again


@contextmanager
def dropped(model, name):
    """The database guards the same thing a second time, and would stop the damage that the judge must see."""
    constraint = next(constraint for constraint in model._meta.constraints if constraint.name == name)
    with connection.schema_editor() as editor:
        editor.remove_constraint(model, constraint)
    try:
        yield
    finally:
        wipe_database()
        with connection.schema_editor() as editor:
            editor.add_constraint(model, constraint)


def without_the_stable_key():
    ask = runner.ask_provider

    def ask_under_a_new_key(claim):
        claim.operation.call["key"] += f"-{claim.operation.tries}"
        return ask(claim)

    return patch.object(runner, "ask_provider", ask_under_a_new_key)


def without_the_conditional_claim():
    claim = runner.claim_operation

    def claim_whoever_holds_it(tx, operation_id):
        tx.get(Operation, operation_id).lease_until = None
        return claim(tx, operation_id)

    return patch.object(runner, "claim_operation", claim_whoever_holds_it)


@contextmanager
def without_the_conditional_debit():
    def execute(sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.description and cursor.fetchone()[0]

    spend = execute("SELECT pg_get_functiondef('wallet_spend'::regproc)")
    execute(re.sub("RAISE EXCEPTION .*;", "EXIT;", spend.replace("WHEN in_wallet < asked.price", "WHEN false")))
    try:
        with dropped(Balance, "balance_never_crosses_zero"):
            yield
    finally:
        execute(spend)


@contextmanager
def without_credit_once():
    follow = purchases.sync_with_payment

    def follow_as_if_new(tx, wallet, purchase, payment):
        vars(purchase)["status"] = "started" if purchase.status == "credited" else purchase.status
        follow(tx, wallet, purchase, payment)

    with patch.object(purchases, "sync_with_payment", follow_as_if_new), dropped(Lot, "credited_once"):
        yield


@contextmanager
def without_parking():
    take_out = lots.WalletLots._take_out

    def leave_the_credits(self, kind, *details):
        if kind != "refund_parked":
            take_out(self, kind, *details)

    with patch.object(lots.WalletLots, "_take_out", leave_the_credits), dropped(Lot, "lot_within_bounds"):
        yield


@pytest.mark.parametrize(
    ("weakened", "steps", "finding"),
    [
        (without_the_stable_key, {"pay": 1}, "The provider moved"),
        (without_the_conditional_claim, {"pay": 1, "change_payment": 4}, "Two workers hold"),
        (without_the_conditional_debit, {"grant": 1, "spend": 4}, "never crosses zero"),
        (without_credit_once, {"buy": 1, "refund_purchase": 2}, "credited, once"),
        (without_parking, {"buy": 1, "refund_purchase": 2}, "its parked refunds"),
    ],
)
def test_a_missing_guard_is_caught(monkeypatch, weakened, steps, finding):
    """To keep this short, clients take only the steps that meet the guard, with plain cards in bad weather."""
    monkeypatch.setattr(workload, "MIX", steps)
    monkeypatch.setattr(workload, "TOKENS", ["tok_ok"])
    monkeypatch.setattr(simulation, "MISHAP_RATES", [0.05])
    monkeypatch.setattr(simulation, "PROVIDER_FAULT_RATES", [0.15])
    monkeypatch.setattr(judge, "LONGEST_CALM", timedelta(hours=1))
    with weakened():
        runs = (simulate(seed, operations=20) for seed in range(1, 20))
        assert any(finding in found for run in runs for found in run.findings)
