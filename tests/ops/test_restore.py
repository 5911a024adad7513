"""The drill: back up, trade on, lose the database, restore, and catch up after the providers forgot their keys."""

import io
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

import pytest
import requests
from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from core.api.idempotency import Key
from core.ids import subledger_of
from core.invariants import run_checks
from payments.models import Operation, ProviderPause
from payments.reconciliation.models import Break
from sandbox.wipe import triggers_off
from tests.console.staff import Staff

TABLES = {model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed}
THIRDS = [
    {"percent": "50", "at": "booking"},
    {"percent": "25", "days_before_check_in": 20},
    {"percent": "25", "days_before_check_in": 18},
]


@pytest.fixture
def world(world):
    world.idle_jobs = ()
    return world


def back_up():
    backup = {}
    with connection.cursor() as cursor:
        for table in TABLES:
            with cursor.copy(f"COPY {table} TO STDOUT") as copy:
                backup[table] = b"".join(copy)
    return backup


def restore(world, backup):
    """Eight days later, when both providers have forgotten every key."""
    world.advance()
    with triggers_off() as cursor:
        cursor.execute("".join(f"DELETE FROM {table};" for table in TABLES))
        for table, rows in backup.items():
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(rows)
    world.lose_messages()
    world.set_clock(world.now + timedelta(days=8))


def catch_up(*options):
    output = io.StringIO()
    with suppress(CommandError):
        call_command("catch_up", *options, stdout=output)
    return output.getvalue()


def is_paused(world):
    return ProviderPause.objects.filter(pk=world.provider).exists()


def open_breaks():
    return sorted(Break.objects.filter(status="open").values_list("kind", "amount"))


def book(world, token="tok_ok", **more):
    return world.book(token=token, parts=THIRDS, **more)


def advance_past_last_part(world):
    world.advance(datetime.fromisoformat(world.plan()["charges"][-1]["due_at"]), days=2)


def test_without_the_drill_a_restored_plan_charges_again(world):
    world.audit_at_end = False
    book(world)
    backup = back_up()
    advance_past_last_part(world)
    restore(world, backup)
    world.advance()
    assert sum(amount for _, amount in world.moved()) == 60_000


def test_parts_paid_since_the_backup_are_marked_paid_and_other_charges_become_breaks(world, provider):
    world.audit_at_end = False  # The ledger lacks the lost payment, as its break says.
    book(world)
    later = (world.now + timedelta(days=40)).date().isoformat()
    book(world, "tok_ok-later", booking="b2", check_in=later)
    backup = back_up()
    advance_past_last_part(world)
    world.pay(777, "tok_ok-lost")
    restore(world, backup)
    before = world.moved()

    catch_up("--begin")
    world.advance(hours=1)
    assert f"{provider}: 2 rows recovered, 1 break open. It stays paused" in catch_up()
    world.advance(hours=1)
    lifting = Staff("operator").open(ProviderPause, provider).click("Resume provider").confirm()
    assert "only the `catch_up` command" in lifting
    assert is_paused(world)
    assert world.moved() == before
    assert [charge["status"] for charge in world.plan()["charges"]] == ["succeeded"] * 3

    world.advance(days=5)
    catch_up()
    world.advance(hours=1)
    assert not is_paused(world)
    assert world.moved("tok_ok") == world.moved("tok_ok-later") == [("capture", n) for n in (20_000, 10_000, 10_000)]
    assert (world.plan()["paid"], world.plan("b2")["paid"]) == (40_000, 40_000)
    assert open_breaks() == [("theirs_only", 777)]
    assert not any(run_checks().values())


def test_parts_that_a_retry_paid_are_found_under_the_retrys_key(world, provider):
    book(world)
    world.post("plans/b1/changes", {"card": world.card("tok_retry_twice")})
    backup = back_up()
    advance_past_last_part(world)
    assert [len(charge["attempts"]) for charge in world.plan()["charges"]] == [1, 3, 1]
    restore(world, backup)

    catch_up("--begin")
    world.post("plans/b1/changes", {"card": world.card("tok_retry_twice")})
    assert world.plan()["charges"][1]["status"] == "in_progress"  # A first attempt, at a part that the third paid.
    catch_up("--complete", provider)
    world.advance(days=1)

    assert world.plan()["paid"] == sum(amount for _, amount in world.moved()) == 40_000
    assert open_breaks() == []


def test_what_the_backup_had_queued_and_what_clients_resend_is_not_sent_again(world, provider):
    paid, hold, queued = world.pay(5000), world.hold(3000), world.hold(3000)
    world.post("merchants/shop/settings", {"payout_provider": provider})
    world.advance(days=3)
    world.on(queued, "captures", 1000)
    backup = back_up()
    resent = [
        lambda: world.on(hold, "captures", 1000, key="capture"),
        lambda: world.on(paid, "refunds", 500, key="refund"),
        lambda: world.pay(900, key="payment"),
        lambda: world.post("payouts", {"merchant": "shop", "amount": 2000, "currency": "EUR"}, key="payout"),
    ]
    assert [request().http for request in resent] == [201] * 4
    restore(world, backup)
    before = world.moved()

    catch_up("--begin")
    now = world.now
    world.set_clock(now - timedelta(days=8))  # While the hold is still good.
    assert [request().http for request in resent] == [201] * 4
    world.set_clock(now)
    catch_up("--complete", provider)
    world.advance(hours=1)

    assert world.moved() == before
    assert set(Operation.objects.exclude(kind="cancel").values_list("status", flat=True)) == {"succeeded"}


def test_what_clients_resend_only_after_the_pause_is_not_sent_again_either(world, provider):
    paid = world.pay(5000)
    world.post("merchants/shop/settings", {"payout_provider": provider})
    world.advance(days=3)
    backup = back_up()
    resent = [
        lambda: world.on(paid, "refunds", 500, key="refund"),
        lambda: world.pay(900, key="payment"),
        lambda: world.post("payouts", {"merchant": "shop", "amount": 2000, "currency": "EUR"}, key="payout"),
    ]
    assert [request().http for request in resent] == [201] * 3
    restore(world, backup)
    before = world.moved()
    catch_up("--begin")
    catch_up("--complete", provider)
    assert not is_paused(world)

    assert [request().http for request in resent] == [201] * 3
    world.advance(hours=2)
    assert (world.moved(), open_breaks()) == (before, [])
    assert set(Operation.objects.values_list("status", flat=True)) == {"succeeded"}


def test_an_export_that_does_not_name_the_operations_resumes_nothing(world, tmp_path):
    book(world)
    backup = back_up()
    world.advance(world.plan()["charges"][1]["due_at"], minutes=5)
    now = world.now
    restore(world, backup)
    world.set_clock(now)
    catch_up("--begin")
    (tmp_path / "export.csv").write_text(requests.get(f"{settings.SIMULATOR_URL}/_sim/reports/stripe", timeout=60).text)
    call_command("reconcile", tmp_path / "export.csv")

    assert "a report that names the operation" in catch_up("--complete", "stripe")
    assert is_paused(world)
    world.set_clock(now + timedelta(days=2))
    assert "stripe: 1 row recovered, 0 breaks open. It is resumed." in catch_up("--complete", "stripe")


def test_consumers_miss_no_event_after_a_restore_and_payouts_wait(world):
    every = IntervalSchedule.objects.create(every=1, period="minutes")
    payouts = PeriodicTask.objects.create(name="pay_out_merchants", task="pay_out_merchants", interval=every)
    backup = back_up()
    world.grant(1), world.grant(2)
    seen = world.events()
    restore(world, backup)

    catch_up("--begin")
    world.grant(3)
    [event] = world.get(f"events?after={seen[-1]['cursor']}")["results"]
    assert event["data"]["credits"] == 3
    payouts.refresh_from_db()
    assert not payouts.enabled


def test_catching_up_needs_its_beginning(quiet_world):
    with pytest.raises(CommandError, match="--begin"):
        call_command("catch_up")


def test_a_lost_refund_whose_id_passes_for_a_random_uuid_is_not_sent_again(world, provider):
    payments = (world.pay(5000, key=f"payment-{number}") for number in range(1000))
    paid = next(payment for payment in payments if payment["id"][14] == "4")  # Its refunds' IDs begin alike.
    world.advance(days=3)
    backup = back_up()
    keys = (Key(world.client.pk, str(number), 0) for number in range(10_000))
    key = next(key.text for key in keys if key.request_id(subledger_of(UUID(paid["id"]))).version == 4)
    assert UUID(world.on(paid, "refunds", 500, key=key)["id"]).version == 4
    restore(world, backup)
    catch_up("--begin")
    catch_up("--complete", provider)
    world.on(paid, "refunds", 500, key=key)
    world.advance(hours=2)
    assert world.moved().count(("refund", 500)) == 1
