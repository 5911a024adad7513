"""The first tests keep the schema distributable. Those marked `on_citus` need a cluster in DATABASE_URL."""

import re
from contextlib import contextmanager
from importlib.resources import files
from itertools import pairwise
from threading import Event
from uuid import uuid4

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, migrations, models, transaction
from django.db.backends.signals import connection_created
from django.db.migrations.loader import MigrationLoader
from django.test.utils import isolate_apps

from core.db.citus import is_distributed
from core.db.records import Sibling
from core.ids import digest, subledger_number
from core.invariants import run_checks
from core.jobs import JOBS
from ledger.chart import Account, Code
from ledger.services import Move
from ops import distribution
from tests.transactions import book
from tests.world import at_once


@pytest.fixture
def on_citus(database):
    if not is_distributed():
        pytest.skip("DATABASE_URL names no Citus cluster")


def ask(sql, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def new_table(monkeypatch, **fields):
    """A model `wallets.Gift`, as a later release might bring."""
    with isolate_apps("wallets"):
        gift = type("Gift", (models.Model,), {"__module__": "wallets.models", **fields})
    tables = [*distribution.sharded(), "wallets_gift"]
    monkeypatch.setattr(distribution, "sharded", lambda: tables)
    with connection.schema_editor() as editor:
        editor.create_model(gift)
    try:
        yield
    finally:
        ask("DROP TABLE wallets_gift")


def test_the_schema_can_be_distributed(database):
    assert distribution.obstacles() == []


def test_a_new_table_needs_a_subledger(on_one_server, monkeypatch):
    with new_table(monkeypatch):
        assert distribution.obstacles() == ["The table wallets_gift has no subledger."]


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ("CREATE UNIQUE INDEX bad ON wallets_spend (item)", "The unique key bad leaves out the subledger."),
        ("CREATE UNIQUE INDEX bad ON wallets_spend (item) INCLUDE (subledger)", "The unique key bad leaves out"),
        ("ALTER TABLE wallets_spend ADD CONSTRAINT bad FOREIGN KEY (item) REFERENCES wallets_pack", "foreign key bad"),
    ],
)
def test_a_key_that_no_shard_could_check_is_found(on_one_server, quiet_world, change, obstacle):
    with transaction.atomic():
        ask(change)
        [found] = distribution.obstacles()
        transaction.set_rollback(True)
    assert obstacle in found


def test_distribute_refuses_where_citus_is_missing(on_one_server):
    with pytest.raises(CommandError, match="no Citus extension"):
        call_command("distribute")


@contextmanager
def shards_reached(but=""):
    """Citus reports each statement that it sends to a worker. Shards of the same subledgers count as one."""
    sent, reached = [], set()

    def listen(connection, **_):
        connection.connection.add_notice_handler(lambda notice: sent.append(notice.message_primary))
        connection.connection.execute("SET citus.log_remote_commands = on")

    connection.close()
    connection_created.connect(listen)
    try:
        yield reached
    finally:
        connection_created.disconnect(listen)
        connection.close()
        connection.pool.drain()
    shards = dict(ask("SELECT shardid::text, shardminvalue FROM pg_dist_shard WHERE shardminvalue IS NOT NULL"))
    statements = " ".join(statement for statement in sent if not (but and re.search(but, statement)))
    reached.update(shards[name] for name in re.findall(r"_(\d{6,})\b", statements) if name in shards)


def test_a_purchase_and_a_spend_each_reach_one_shard(on_citus, world):
    # The limit on a card's payments an hour locks the card, and counts them whoever made them.
    by_the_limit = (
        f"{subledger_number('card', str(digest('tok_ok')))}|count.*payments_payment WHERE .*(token|fingerprint)"
    )
    with shards_reached(but=by_the_limit) as by_purchase:
        assert world.buy()["status"] == "credited"
    with shards_reached() as by_spend:
        assert world.spend(30).http == 201
    assert len(by_spend) == 1
    assert by_purchase == by_spend


def test_a_plans_charge_reaches_one_shard(on_citus, world):
    world.book()
    world.advance()
    world.set_clock(world.now.replace(month=2, day=2))
    JOBS["scan_charges"]()  # The scan looks at every shard.
    with shards_reached() as reached:
        world.work()
    assert world.plan()["paid"] == 40_000
    assert len(reached) == 1


def test_later_migrations_apply_and_their_tables_are_distributed(on_citus, world, monkeypatch):
    later = migrations.Migration("later", "wallets")
    later.operations = [
        migrations.AddField("spend", "note", models.TextField(null=True)),
        migrations.AddIndex("spend", models.Index(name="spend_note", fields=["note"])),
        migrations.RemoveIndex("spend", "spend_note"),
        migrations.RemoveField("spend", "note"),
        migrations.RunSQL([files("wallets").joinpath("sql/spend.sql").read_text()]),
    ]
    with connection.schema_editor() as editor:
        later.apply(MigrationLoader(connection).project_state(), editor)
    with new_table(monkeypatch, subledger=models.BigIntegerField()):
        call_command("migrate", verbosity=0)
        assert ask("SELECT distribution_column FROM citus_tables WHERE table_name::text = 'wallets_gift'") == [
            ("subledger",)
        ]
        assert distribution.distribute() == []
    monkeypatch.undo()
    world.grant(100)
    assert world.spend(30)["balance"] == 70


def test_the_tables_owner_may_take_the_audits_lock(on_citus, quiet_world):
    with transaction.atomic():
        ask("CREATE ROLE plain_owner")
        ask("ALTER TABLE core_subledger OWNER TO plain_owner")
        distribution.distribute()
        ask("SET LOCAL ROLE plain_owner")
        ask("LOCK pg_dist_transaction IN EXCLUSIVE MODE")
        assert ask("SELECT rolsuper FROM pg_roles WHERE rolname = current_user") == [(False,)]
        transaction.set_rollback(True)


def test_an_audit_sees_no_half_of_a_transaction_that_spans_nodes(on_citus, world):
    audited = Event()

    def move_money():
        while not audited.is_set():
            accounts = (Account(-number, Code.ADJUSTMENTS) for number in range(1, 9))
            book("adjustment", uuid4(), "EUR", *(Move(*pair, 1) for pair in pairwise(accounts)))

    def audit():
        try:
            return [rows for _ in range(10) for rows in run_checks().values() if rows]
        finally:
            audited.set()

    assert at_once(audit, move_money, move_money, move_money)[0] == []


def test_no_migration_after_the_first_release_adds_a_key_to_a_sharded_table(on_one_server):
    """A cluster has widened that table's primary key, so the upgrade would fail there and nowhere else."""
    added = []
    for (app, name), migration in MigrationLoader(None).disk_migrations.items():
        for operation in migration.operations if name != "0001_initial" else []:
            fields = [field for _, field in getattr(operation, "fields", None) or []]
            fields += [operation.field] if isinstance(operation, migrations.AddField) else []
            added += [(app, name) for field in fields if isinstance(field, Sibling) and field.db_constraint]
    assert added == []
