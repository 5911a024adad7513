"""Django's own methods, called on the instances that a transaction has handed out."""

from contextlib import contextmanager, suppress

import pytest
from django.db import transaction
from django.db.models import F
from django.db.models.signals import post_save, pre_save

from core.db.group_commit import group_commit
from core.db.identity_map import StaleWrite
from core.db.transaction import locking
from core.ids import derived_id
from core.jobs import each_together
from core.models import Request
from payments.models import Payment
from tests.core.test_transaction import HOME, OTHER, row, stored

pytestmark = pytest.mark.usefixtures("quiet_world")


def alone(work):
    with locking(HOME) as tx:
        work(tx)


@pytest.fixture(params=[alone, lambda work: group_commit(work, HOME)], ids=["alone", "shared"])
def run(request, quiet_world):
    """Runs a function with a transaction and its instances of the stored rows `a` and `b`."""
    row("a").save(), row("b").save()
    return lambda work: request.param(lambda tx: work(tx, *(tx.get(Request, row(key).id) for key in "ab")))


@contextmanager
def receiving(signal, receiver):
    signal.connect(receiver, Request)
    try:
        yield
    finally:
        signal.disconnect(receiver, Request)


def test_save_does_not_undo_what_other_sql_has_written(run):
    def work(tx, a, b):
        Request.objects.update(fingerprint=7)
        a.reply = "mine"
        a.save()

    run(work)
    assert (stored(), stored("fingerprint")) == ({"a": "mine", "b": None}, {"a": 7, "b": 7})


def test_save_with_an_expression_counts_once(run):
    def work(tx, a, b):
        a.fingerprint, a.reply = F("fingerprint") + 1, "mine"
        a.save(update_fields=["fingerprint"])
        a.save()
        assert tx.get(Request, a.id).fingerprint == 1

    run(work)
    assert (stored(), stored("fingerprint")) == ({"a": "mine", "b": None}, {"a": 1, "b": 0})


def test_a_receiver_hears_of_each_save_once_and_may_use_the_transaction(run):
    heard = []

    def work(tx, a, b):
        def listen(instance, created, **_):
            heard.append((tx.get(Request, instance.id).key, created))

        with receiving(post_save, listen):
            a.reply = "mine"
            a.save()
            tx.save(new := row("c"))
            new.save()

    run(work)
    assert heard == [("a", False), ("c", True)]


def test_a_receiver_that_rolls_back_its_own_work_loses_none_of_many_changes(run):
    def try_something(**_):
        with suppress(ZeroDivisionError), transaction.atomic():
            raise ZeroDivisionError

    def work(tx, a, b):
        a.reply = b.reply = "mine"
        for number in range(100):
            tx.save(row(str(number)))

    with receiving(pre_save, try_something):
        run(work)
    assert stored() == {"a": "mine", "b": "mine"} | dict.fromkeys(map(str, range(100)))


def test_an_instance_that_was_refreshed_can_be_changed(run):
    def work(tx, a, b):
        Request.objects.update(fingerprint=F("fingerprint") + 1)
        a.refresh_from_db()
        a.fingerprint += 1

    run(work)
    assert stored("fingerprint") == {"a": 2, "b": 1}


def test_a_failed_refresh_leaves_states_protected():
    payment = Payment(id=derived_id(HOME.id), subledger=HOME.id)
    with pytest.raises(Payment.DoesNotExist):
        payment.refresh_from_db()
    with pytest.raises(AttributeError):
        payment.status = "cancelled"


@pytest.mark.parametrize("delete", [Request.delete, lambda b: Request.objects.filter(key=b.key).delete()])
def test_a_deleted_row_stays_deleted(run, delete):
    def work(tx, a, b):
        delete(b)
        a.reply = "mine"

    run(work)
    assert stored() == {"a": "mine"}


def test_get_or_create_sees_a_row_that_is_not_sent_yet(run):
    def work(tx, a, b):
        tx.save(new := row("c"))
        assert Request.within(HOME.id).get_or_create(id=new.id) == (new, False)

    run(work)


@pytest.mark.parametrize(("field", "value"), [("id", derived_id(HOME.id)), ("subledger", OTHER.id)])
def test_a_row_cannot_move(run, field, value):
    def work(tx, a, b):
        tx.lock(OTHER)
        setattr(a, field, value)

    with pytest.raises(StaleWrite):
        run(work)


def test_a_read_finds_what_the_orm_would_or_raises(run):
    def work(tx, a, b):
        assert tx.filter(Request, HOME.id, id=str(a.id)) == tx.filter(Request, HOME.id, id={str(a.id)}) == [a]
        with pytest.raises(TypeError):
            tx.settings(Request, key="a")

    run(work)


def test_a_callback_that_fails_after_a_shared_commit_repeats_no_step_and_stops_no_other_callback(caplog):
    with locking(HOME) as tx:
        tx.save(first := row("a")), tx.save(second := row("b"))
    called = []

    def count(tx, id_):
        tx.get(Request, id_).fingerprint += 1
        transaction.on_commit(lambda: 1 / 0 if id_ == first.id else called.append(id_))

    each_together([first.id, second.id], count)
    assert (stored("fingerprint"), called) == ({"a": 1, "b": 1}, [second.id])
    assert "ZeroDivisionError" in caplog.text
