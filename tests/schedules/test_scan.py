"""The scan and its workers, through outages, lost messages and deaths."""

import os
from datetime import timedelta
from functools import partial

from django.db import connection, transaction
from django.test import override_settings

from core import limits
from core.jobs import JOBS
from payments.models import Operation
from payments.operations import claims, runner
from payments.operations.rate_limits import BACKGROUND_SHARE
from schedules.models import Charge
from tests.schedules.helpers import LATER, attempts, cancel, charges, due, parts
from tests.transactions import on_record
from tests.world import at_once

scan = JOBS["scan_charges"]
THREE_A_SCAN = override_settings(PROVIDER_CALLS_PER_SECOND={"stripe": 1 / 16, "adyen": 1 / 16})


def backlog(world, count, prefix="b"):
    """Plans, oldest due time first, that are all due once the clock has jumped."""
    return sorted((world.book(9000, booking=f"{prefix}{number}", parts=LATER) for number in range(count)), key=due)


def come_back(world):
    world.set_clock(world.now + timedelta(days=11))
    world.lose_messages()


def bookings_with(status):
    return set(Charge.objects.filter(status=status).values_list("plan__booking", flat=True))


def test_two_schedulers_and_repeated_messages_collect_a_backlog_once(world):
    backlog(world, 20)
    come_back(world)
    assert sum(at_once(scan, scan)) == 20
    while messages := world.take_messages():
        at_once(*messages, *messages)

    assert world.moved() == [("capture", 9000)] * 20
    assert set(Charge.objects.values_list("status", "attempts")) == {("succeeded", 1)}


def test_a_lost_message_is_sent_again_at_either_step(world):
    backlog(world, 2)
    come_back(world)
    assert (scan(), scan()) == (2, 0)
    world.lose_messages()
    world.set_clock(world.now + timedelta(minutes=2))
    assert scan() == 2
    [collect] = world.take_messages()
    collect()
    world.lose_messages()

    world.set_clock(world.now + timedelta(minutes=2))
    assert (scan(), JOBS["sweep_operations"]()) == (0, 2)
    world.work()
    assert world.moved() == [("capture", 9000)] * 2


def test_killed_workers_hold_up_nobody_and_their_charges_are_collected_once(world, provider):
    backlog(world, 5)
    come_back(world)
    scan()
    [collect] = world.take_messages()
    collect()
    killed_before_calling, killed_after_calling = (
        on_record(op.id, partial(claims.claim_operation, operation_id=op.id)) for op in Operation.objects.all()[:2]
    )
    runner.ask_provider(killed_after_calling)
    world.work()
    assert (len(bookings_with("succeeded")), len(bookings_with("in_progress"))) == (3, 2)

    world.set_clock(world.now + timedelta(minutes=1))
    world.run_job("sweep_operations")
    assert (len(bookings_with("succeeded")), world.moved()) == (5, [("capture", 9000)] * 5)
    assert world.movements()[-1]["key"] == str(killed_before_calling.operation.id)


def test_a_backlog_drains_nearest_check_in_first_within_each_providers_cap(world):
    plans = backlog(world, 4)
    urgent = world.book(9000, booking="urgent", check_in="2027-01-17", parts=parts((100, 2)))
    assert due(urgent) > due(plans[-1])
    come_back(world)
    world.provider = "adyen"
    other = world.book(booking="other", parts=parts((100, 29)))
    with THREE_A_SCAN:
        assert (scan(), bookings_with("queued")) == (3, {plan["booking"] for plan in [urgent, *plans[:2]]})
        [collect] = world.take_messages()
        collect()
        world.set_clock(due(other))
        assert (scan(), bookings_with("queued")) == (1, {"other"})  # The three that wait fill Stripe's share.
    world.advance()
    assert len(world.moved()) == 6


def test_a_provider_that_is_down_is_sent_no_more_than_one_scans_charges(world):
    backlog(world, 5)
    come_back(world)
    world.sim("faults", outage=True)
    with THREE_A_SCAN:
        assert scan() == 3
    world.work()
    with THREE_A_SCAN:
        assert (scan(), len(bookings_with("in_progress"))) == (0, 3)
    world.sim("faults")
    world.advance(minutes=2)
    assert len(world.moved()) == 5


def test_a_booking_is_served_while_the_backlog_waits_for_the_rate_cap(world):
    backlog(world, 1)
    come_back(world)
    limits.take([f"provider:stripe:{BACKGROUND_SHARE}"], per_second=1 / 600, burst=1)  # Taken for ten minutes.
    scan()
    world.work()
    assert world.book(booking="live")["status"] == "active"
    assert world.moved() == [("capture", 20_000)]


def test_a_429_uses_up_no_attempt(world):
    world.sim("faults", rate_limited_rate=1)
    world.advance(due(world.book(parts=LATER)), minutes=5)
    world.sim("faults")
    world.advance(minutes=2)
    assert (charges(world.plan()), len(attempts(world.plan()))) == ([("succeeded", 40_000)], 1)


def test_the_scans_claim_is_the_declared_transition(world):
    world.book(booking="scheduled", parts=LATER)
    world.book(booking="succeeded", parts=parts((100, None)))
    world.book(booking="cancelled", parts=LATER)
    cancel(world, "cancelled")
    world.book(booking="failed", token="tok_declined", parts=parts((100, None)))
    world.book(booking="in_progress", token="tok_pending", parts=parts((100, None)))
    world.book(booking="queued", parts=parts((100, 25)))
    world.set_clock(world.now + timedelta(days=6))
    scan()
    come_back(world)
    before = {charge.status: charge for charge in Charge.objects.all()}
    assert set(before) == set(Charge.Status.values)

    declared = {step.source: step.target for step in Charge().get_all_status_transitions() if step.name == "queue"}
    assert scan() == len(declared)
    for status, charge in before.items():
        assert Charge.with_id(charge.id).get().status == declared.get(status, status)


def add_waiting_charges(count):
    """Copies of one charge, due in the coming years."""
    columns = [field.column for field in Charge._meta.concrete_fields if field.column not in ("id", "run_at")]
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO schedules_charge (id, run_at, {", ".join(columns)})
                SELECT gen_random_uuid(), due_at + interval '1 year' + n * interval '1 minute', {", ".join(columns)}
                FROM (SELECT * FROM schedules_charge LIMIT 1) one, generate_series(1, %s) n""",
            [count],
        )
        cursor.execute("ANALYZE schedules_charge")


def rows_read_by_a_scan():
    def rows_read(cursor):
        cursor.execute(
            """SELECT pg_stat_get_xact_tuples_returned(indrelid) + sum(pg_stat_get_xact_tuples_returned(indexrelid))
               FROM pg_index WHERE indrelid = 'schedules_charge'::regclass GROUP BY indrelid"""
        )
        return cursor.fetchone()[0]

    with transaction.atomic(), connection.cursor() as cursor:
        before = rows_read(cursor)
        assert scan() == 10
        read = rows_read(cursor) - before
        transaction.set_rollback(True)
    return read


def test_the_scan_reads_no_more_rows_when_more_charges_wait(on_one_server, quiet_world):
    backlog(quiet_world, 10)
    come_back(quiet_world)
    add_waiting_charges(1000)
    among_a_thousand = rows_read_by_a_scan()
    add_waiting_charges(int(os.environ.get("WAITING_CHARGES", 10_000)))
    among_many = rows_read_by_a_scan()
    print(f"Rows read: {among_a_thousand} among a thousand, {among_many} among {Charge.objects.count()}")
    assert 10 <= among_many <= min(among_a_thousand + 20, 100)
