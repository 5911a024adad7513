"""Ordinary Django inside a transaction sees and leaves the right data, or raises."""

from contextlib import suppress

import pytest
from django.core import checks
from django.db import IntegrityError, connection, models, transaction
from django.db.models import F
from django.db.models.signals import post_save
from django.db.transaction import TransactionManagementError
from django.test.utils import isolate_apps

from core.db.checks import check_fields
from core.db.group_commit import group_commit
from core.db.identity_map import StaleWrite
from core.db.locks import LockBusy, NotHeld
from core.db.records import Record
from core.db.transaction import locking, reading
from core.events.outbox import emit
from core.ids import derived_id
from core.models import Request, Subledger
from ledger.chart import Account, Code
from ledger.models import Entry
from ledger.selectors import balances
from ledger.services import Move, balance_of, post
from payments import services
from payments.models import Payment, Step
from wallets import spends
from wallets.models import Lot, player_subledger

HOME, OTHER = Subledger.named("booking", "b1"), Subledger.named("booking", "b2")
FREE = Account(HOME.id, Code.FREE)
GRANT = Move(Account(HOME.id, Code.GRANTED), FREE, 5)

pytestmark = pytest.mark.usefixtures("quiet_world")


def row(key, home=HOME):
    return Request(id=derived_id(home.id, key), subledger=home.id, client_id=1, key=key, fingerprint=0)


def stored(field="reply"):
    return dict(Request.objects.values_list("key", field))


def test_each_row_has_one_instance_whose_changes_are_written():
    row("a").save()
    with locking(HOME) as tx:
        first = tx.get(Request, row("a").id)
        first.reply = "changed"
        tx.save(new := row("b"))
        assert tx.filter(Request, HOME.id, reply="changed")[0] is first is tx.select(Request.objects.filter(key="a"))[0]
        assert tx.get(Request, new.id) is new
    assert stored() == {"a": "changed", "b": None}


def test_a_subledger_that_is_not_held_is_refused():
    for misuse in (
        lambda tx: tx.find(Request, row("a").id),
        lambda tx: tx.save(row("a")),
        lambda tx: post(tx, "grant", derived_id(HOME.id), "credits", GRANT),
        lambda tx: balance_of(tx, FREE, "credits"),
        lambda tx: emit(tx, HOME.id, "test.event", {}),
    ):
        with pytest.raises(NotHeld), locking(OTHER) as tx:
            misuse(tx)


def test_reading_writes_nothing():
    row("a").save()
    with pytest.raises(NotHeld), reading() as tx:
        tx.get(Request, row("a").id).reply = "changed"
    assert stored() == {"a": None}


def test_a_copy_from_outside_the_transaction_is_refused(world):
    stale = Payment.with_id(world.pay()["id"]).get()
    with pytest.raises(StaleWrite), locking(Subledger.of(stale.id)) as tx:
        services.refund(tx, stale, derived_id(stale.subledger), 100, "")
    assert world.funds() == (0, 1000, 0, 0)


def test_a_transaction_that_has_ended_is_refused():
    with locking(HOME) as tx:
        pass
    with pytest.raises(TransactionManagementError):
        tx.save(row("a"))


@pytest.mark.parametrize("begin", [lambda: locking(HOME).__enter__(), lambda: group_commit(bool, HOME)])
def test_money_does_not_move_inside_a_transaction_that_it_cannot_see(begin):
    with transaction.atomic():
        row("outer").save()
        with pytest.raises(TransactionManagementError):
            begin()
    assert stored() == {"outer": None}


def test_the_orm_sees_the_transactions_writes_and_the_transaction_sees_the_orms():
    with locking(HOME) as tx:
        tx.save(request := row("a"))
        post(tx, "grant", request.id, "credits", GRANT)
        assert (Request.objects.update(fingerprint=F("fingerprint") + 7), Entry.objects.count()) == (1, 2)
        request.reply = "mine"  # The instance is stale now, and must not write its old fingerprint back.
    assert (stored(), stored("fingerprint")) == ({"a": "mine"}, {"a": 7})


def test_a_change_that_rests_on_a_stale_value_raises():
    row("a").save()

    def add_one_each_way(tx):
        request = tx.get(Request, row("a").id)
        Request.objects.update(fingerprint=F("fingerprint") + 1)
        request.fingerprint += 1

    with pytest.raises(StaleWrite), locking(HOME) as tx:
        add_one_each_way(tx)
    assert stored("fingerprint") == {"a": 0}


def test_a_select_that_writes_makes_the_transaction_read_again(world):
    world.grant(100)
    wallet = player_subledger("p1")
    with locking(wallet) as tx:
        [lot] = tx.filter(Lot, wallet.id)
        assert balance_of(tx, lot.account, "credits") == 100
        spends.spend([(world.client.pk, spends.Order("p1", "sword", 30, "key"))])
        assert (tx.filter(Lot, wallet.id), lot.remaining, balance_of(tx, lot.account, "credits")) == ([lot], 70, 70)


def test_a_savepoint_takes_back_its_own_changes_postings_and_locks_only():
    merchant = Subledger.named("merchant", "m")
    with locking(HOME) as tx:
        tx.save(before := row("before"))
        post(tx, "grant", before.id, "credits", GRANT)
        with suppress(ZeroDivisionError), transaction.atomic():
            tx.lock(merchant)
            tx.save(row("sent"))
            before.reply = "sent"
            assert stored() == {"before": "sent", "sent": None}
            tx.save(row("unsent"))
            before.fingerprint = 1
            post(tx, "grant", before.id, "credits", GRANT)
            raise ZeroDivisionError
        assert (tx.filter(Request, HOME.id), before.reply, before.fingerprint) == ([before], None, 0)
        assert balance_of(tx, FREE, "credits") == 5
        with pytest.raises(NotHeld):
            tx.require(merchant.id)
    assert (stored(), balances(HOME.id, "credits")) == ({"before": None}, {"free": 5})


def test_an_error_that_is_swallowed_fails_the_transaction():
    row("a").save()

    def insert_it_again_and_carry_on(tx):
        tx.save(row("b"))
        with suppress(IntegrityError):
            row("a").save(force_insert=True)

    with pytest.raises(TransactionManagementError), locking(HOME) as tx:
        insert_it_again_and_carry_on(tx)


def test_json_that_is_changed_in_place_is_written(world):
    payment_id = world.pay(token="tok_needs_action")["id"]
    with locking(Subledger.of(payment_id)) as tx:
        tx.get(Payment, payment_id).action["note"] = "new"
    assert Payment.with_id(payment_id).get().action["note"] == "new"


def test_a_row_with_a_serial_id_is_read_back_with_it_and_changed_only_then():
    def step(amount):
        return Step(subledger=HOME.id, subject=derived_id(HOME.id), amount=amount)

    with locking(HOME) as tx:
        assert tx.filter(Step, HOME.id) == []
        tx.save(step(1)), tx.save(step(2))
        assert [line.amount for line in sorted(tx.filter(Step, HOME.id), key=lambda line: line.id)] == [1, 2]

    def change_it_too_late(tx):
        tx.save(late := step(3))
        late.amount = 4

    with pytest.raises(StaleWrite), locking(HOME) as tx:
        change_it_too_late(tx)


def test_no_wait_for_a_lock_is_without_a_limit():
    low, high = sorted([HOME, OTHER], key=lambda subledger: subledger.id)
    Subledger.objects.bulk_create([low, high])
    with connection.pool.connection() as other, other.transaction():
        other.execute("SELECT core_lock(%s, NULL)", [low.id])
        with pytest.raises(LockBusy), locking(low, wait_seconds=0.01):
            pass
        with pytest.raises(LockBusy), locking(high, wait_seconds=600) as tx:
            tx.lock(low)  # Out of order, so it does not wait at all.


def test_save_is_djangos_and_its_receivers_hear_of_a_transactions_writes_too():
    heard = []

    def listen(instance, created, **_):
        heard.append((instance.key, created))

    post_save.connect(listen, Request)
    try:
        (request := row("a")).save()
        request.fingerprint = F("fingerprint") + 1
        request.save()
        with locking(HOME) as tx:
            tx.get(Request, request.id).reply = "changed"
            tx.save(row("b"))
    finally:
        post_save.disconnect(listen, Request)
    assert sorted(heard) == [("a", False), ("a", False), ("a", True), ("b", True)]
    assert (stored(), stored("fingerprint")) == ({"a": "changed", "b": None}, {"a": 1, "b": 0})


def test_a_state_changes_only_by_a_transition(world):
    payment = Payment.with_id(world.pay()["id"]).get()
    with pytest.raises(AttributeError):
        payment.status = "cancelled"
    payment.refresh_from_db()


class Encrypted(models.TextField):
    def get_prep_value(self, value):
        return value[::-1]


def test_a_system_check_refuses_a_field_that_would_be_stored_differently(monkeypatch):
    assert [error for error in checks.run_checks() if error.id == "core.E001"] == []
    with isolate_apps("core") as apps:

        class Note(Record):
            plain = models.EmailField(default="")
            counted = models.IntegerField(db_default=7)
            secret = Encrypted()
            touched_at = models.DateTimeField(auto_now=True)
            picture = models.BinaryField()

            class Meta:
                app_label = "core"

        monkeypatch.setattr("core.db.checks.apps", apps)
        assert [error.obj.name for error in check_fields()] == ["counted", "secret", "touched_at", "picture"]
