from contextlib import suppress
from itertools import product
from unittest.mock import patch

import pytest
from django.db import IntegrityError, InternalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from core.ids import derived_id
from core.jobs import each_together
from core.locks import OutOfOrder, lock, locked
from core.memory import Memory
from core.models import Request, Subledger
from core.unit import unit_of_work
from ledger.chart import Account, Code
from ledger.selectors import balances
from ledger.services import Move, post
from payments.models import Payment, Step

HOME = Subledger.named("booking", "b1")


@pytest.fixture
def home(quiet_world):
    return HOME


def row(home, key):
    return Request(id=derived_id(home.id, key), subledger=home.id, client_id=1, key=key, fingerprint=0)


def seen(home):
    return {found.key: found.reply for found in Request.where(home.id)}


def stored():
    return dict(Request.objects.values_list("key", "reply"))


def test_a_read_sees_what_was_saved_and_nothing_that_was_not(home):
    with unit_of_work():
        lock(home)
        assert seen(home) == {}
        first = row(home, "a")
        first.save()
        first.reply = "saved"
        first.save()
        first.reply = Request.load(first.id).reply = "not saved"
        assert seen(home) == {"a": "saved"}
    assert stored() == {"a": "saved"}


def test_other_sql_sees_the_saves_and_later_reads_see_its_changes(home):
    with unit_of_work():
        lock(home)
        seen(home)
        row(home, "a").save()
        assert Request.objects.update(reply="by SQL") == 1
        assert seen(home) == {"a": "by SQL"}
        row_as_before = Request.load(row(home, "a").id)
        row_as_before.reply = None
        row_as_before.save()
    assert stored() == {"a": None}


def test_a_row_that_was_read_before_its_lock_is_read_again(quiet_world):
    later = Subledger.named("booking", "b2")
    first, second = sorted([HOME, later], key=lambda subledger: subledger.id)
    row(second, "a").save()
    with unit_of_work():
        lock(first)
        assert (seen(first), seen(second)) == ({}, {"a": None})
        with connection.pool.connection() as other:
            other.execute("UPDATE core_request SET reply = 'by another'")
        lock(second)
        assert seen(second) == {"a": "by another"}


def test_a_savepoint_takes_back_its_own_saves_and_postings_only(home):
    grant = Move(Account(home.id, Code.GRANTED), Account(home.id, Code.FREE), 5)
    with unit_of_work():
        lock(home)
        row(home, "before").save()
        post("grant", derived_id(home.id), "credits", grant)
        with suppress(ZeroDivisionError), transaction.atomic():
            row(home, "sent").save()
            assert stored().keys() == {"before", "sent"}
            row(home, "unsent").save()
            post("grant", derived_id(home.id), "credits", grant)
            assert len(seen(home)) == 3
            raise ZeroDivisionError
        assert seen(home).keys() == {"before"}
        row(home, "after").save()
    assert (stored().keys(), balances(home.id, "credits")) == ({"before", "after"}, {"free": 5})


def test_a_savepoint_gives_up_its_own_locks_only(quiet_world):
    low, middle, high = sorted((Subledger.named("merchant", name) for name in "abc"), key=lambda each: each.id)
    with unit_of_work() as unit:
        lock(middle)
        with suppress(ZeroDivisionError), transaction.atomic():
            lock(high)
            raise ZeroDivisionError
        assert list(unit.held) == [middle.id]
        with pytest.raises(OutOfOrder):
            lock(low)


def test_a_save_that_the_database_refuses_cannot_be_swallowed_by_later_code(home):
    row(home, "a").save()

    def save_it_again_and_carry_on():
        with unit_of_work():
            row(home, "a").save()
            with suppress(IntegrityError), transaction.atomic():
                pass

    with pytest.raises(InternalError):
        save_it_again_and_carry_on()


def test_an_insert_that_was_rolled_back_can_be_made_again(home):
    record = row(home, "a")
    with suppress(ZeroDivisionError), unit_of_work():
        record.save(force_insert=True)
        raise ZeroDivisionError
    record.save(force_insert=True)
    assert stored() == {"a": None}


def test_json_that_is_changed_in_place_is_saved(world):
    payment_id = world.pay(token="tok_needs_action")["id"]
    with locked(Payment, payment_id) as payment:
        for note in ("first", "second"):
            payment.action["note"] = note
            assert Payment.load(payment_id).action.get("note") != note
            payment.save()
    assert Payment.load(payment_id).action["note"] == "second"


def test_a_row_with_a_serial_id_is_read_back_with_it(home):
    with unit_of_work():
        lock(home)
        assert Step.where(home.id) == []
        for amount in (1, 2):
            Step(subledger=home.id, subject=derived_id(home.id), amount=amount).store()
        assert [step.amount for step in sorted(Step.where(home.id), key=lambda step: step.id)] == [1, 2]


def test_a_hundred_records_share_a_few_statements_and_read_no_other_rows(quiet_world):
    homes = [Subledger.named("player", str(number)) for number in range(100)]
    with unit_of_work():
        lock(*homes)
        for home, key in product(homes, "ab"):
            row(home, key).save()

    def answer(request_id):
        with locked(Request, request_id) as request:
            request.reply = request.key
            request.save()

    with (
        CaptureQueriesContext(connection) as queries,
        patch.object(Memory, "learn", autospec=True, side_effect=Memory.learn) as learn,
    ):
        each_together([row(home, "a").id for home in homes], answer)
    assert len(queries) == len(["BEGIN", "lock", "read", "write", "COMMIT"])
    assert (len(learn.call_args.args[-1]), Request.objects.filter(reply="a").count()) == (100, 100)
