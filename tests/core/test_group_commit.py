"""Work that shares a commit shares nothing else."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from core.db import locks
from core.db.group_commit import GroupStep, commit_together
from core.db.transaction import locking
from core.ids import derived_id
from core.jobs import each_together
from core.models import FailedJobItem, Request, Subledger
from core.refusals import Refusal, Refused
from tests.world import at_once
from wallets.models import player_subledger

HOMES = [Subledger.named("player", str(number)) for number in range(100)]


def row(home, key="a"):
    return Request(id=derived_id(home.id, key), subledger=home.id, client_id=1, key=key, fingerprint=0)


@pytest.fixture
def ids(quiet_world):
    with locking(*HOMES) as tx:
        for home, key in product(HOMES, "ab"):
            tx.save(row(home, key))
    return [row(home).id for home in HOMES]


def counts(ids):
    found = dict(Request.objects.values_list("id", "fingerprint"))
    return [found[id_] for id_ in ids]


def test_a_hundred_steps_with_ten_refusals_take_five_statements(ids):
    called = []

    def count(tx, id_):
        tx.get(Request, id_).fingerprint += 1
        transaction.on_commit(lambda: called.append(id_))
        if id_ in ids[::10]:
            raise Refused(Refusal.BLOCKED)

    with CaptureQueriesContext(connection) as queries:
        outcomes = commit_together(
            [GroupStep(lambda tx, id_=id_: count(tx, id_), [Subledger.of(id_)], [id_]) for id_ in ids]
        )
    assert len(queries) == len(["BEGIN", "lock", "read", "write", "COMMIT"])
    assert [int(outcome is None) for outcome in outcomes] == counts(ids) == ([0] + [1] * 9) * 10
    assert called == [id_ for id_ in ids if id_ not in ids[::10]]


@pytest.mark.parametrize("mishap", ["error", "error after other SQL", "failing SQL", "failing write"])
def test_a_step_that_fails_is_set_aside_and_the_rest_finish_once(ids, mishap):
    def count(tx, id_):
        tx.get(Request, id_).fingerprint += 1
        if id_ != ids[2]:
            return
        if mishap == "failing write":
            tx.get(Request, id_).key = None
            return
        if mishap == "failing SQL":
            row(HOMES[2]).save(force_insert=True)
        if mishap == "error after other SQL":
            Request.objects.update(fingerprint=9)
        raise ZeroDivisionError

    assert each_together(ids[:5], count) == 5
    assert counts(ids[:6]) == [1, 1, 0, 1, 1, 0]
    [(item, error)] = FailedJobItem.objects.values_list("item", "error")
    kind = IntegrityError if mishap.startswith("failing") else ZeroDivisionError
    assert (item, error.partition(":")[0]) == (str(ids[2]), kind.__name__)


def test_a_row_that_is_locked_apart_from_its_subledger_fails_only_its_own_step(ids, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_WAIT_SECONDS", 0)
    monkeypatch.setattr("core.db.group_commit.SPLIT_SECONDS", 60)

    def count(tx, id_):
        tx.get(Request, id_).fingerprint += 1

    with connection.pool.connection() as other, other.transaction():
        other.execute("SELECT FROM core_request WHERE subledger = %s FOR UPDATE", [HOMES[2].id])
        each_together(ids[:5], count)
    assert counts(ids[:5]) == [1, 1, 0, 1, 1]


@contextmanager
def held_elsewhere(subledger):
    with connection.pool.connection() as other, other.transaction():
        other.execute("SELECT core_lock(%s, %s)", [subledger.id, subledger.name])
        yield


@pytest.mark.parametrize("player", ["p1", "not yet committed"])
def test_a_locked_wallet_holds_up_no_other_request_and_its_own_are_answered_when_it_is_free(world, player):
    world.grant(100), world.grant(100, "p2")

    def in_thread(call):
        return pool.submit(lambda: at_once(call)[0])

    with ThreadPoolExecutor(40) as pool:
        with held_elsewhere(player_subledger(player)):
            waiting = [in_thread(lambda: world.spend(1, player)) for _ in range(15)]
            waiting += [in_thread(lambda: world.grant(1, player)) for _ in range(15)]
            time.sleep(0.3)
            others = [world.spend(1, "p2").http, world.grant(1, "p2").http, world.pay().http]
            assert (others, [reply.done() for reply in waiting]) == ([201] * 3, [False] * 30)
        assert {reply.result().http for reply in waiting} <= ({201} if player == "p1" else {201, 409})


def test_a_request_that_waits_too_long_gets_a_503_that_is_not_stored(world, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_WAIT_SECONDS", 0.05)
    world.grant(100), world.grant(100, "p2")
    batch = [{"player": name, "item": "sword", "expected_price": 1, "idempotency_key": "b"} for name in ("p1", "p2")]

    def ask():
        results = world.post("spends/batch", {"spends": batch})["results"]
        replies = [world.spend(1, key="s"), world.post("wallets/p1/grants", {"credits": 1}, key="g")]
        return [result.get("code") for result in results], replies

    with held_elsewhere(player_subledger("p1")):
        codes, replies = ask()
    assert codes == ["unavailable", None]
    assert [(reply.http, reply["retryable"], reply.headers["Retry-After"]) for reply in replies] == [
        (503, True, "1")
    ] * 2
    codes, replies = ask()
    assert (codes, [reply.http for reply in replies], world.wallet()["balance"]) == ([None, None], [201, 201], 99)


def test_a_merchants_lock_that_is_taken_midway_is_waited_for(world):
    payment = world.pay()
    world.advance(days=3)
    with ThreadPoolExecutor(1) as pool:
        with held_elsewhere(world.merchant.subledger):
            refund = pool.submit(at_once, lambda: world.on(payment, "refunds", 400))
            time.sleep(0.3)
            assert (world.pay().http, refund.done()) == (201, False)
        assert refund.result()[0].pick("status", "refunded") == ("succeeded", 400)


def test_a_webhook_about_a_locked_record_is_acknowledged_and_applied_later(world):
    payment = world.pay()
    world.advance()
    world.sim("refunds", provider_reference=payment["provider_reference"], amount=400)
    with held_elsewhere(Subledger.objects.get(pk=Subledger.of(payment["id"]).id)):
        assert world.sim("tick")["next_due_at"] is None  # The provider has nothing to send again.
        assert world.payment(payment)["refunded"] == 0
    world.advance(minutes=1)
    assert world.payment(payment)["refunded"] == 400
