"""The backend's own behaviour, on connections apart from the test's."""

from contextlib import closing

import psycopg
import pytest
from django.contrib.auth.models import Permission
from django.db import OperationalError, connection, transaction
from django.db.backends.signals import connection_created

from core.db.postgresql import base
from core.db.snapshots import one_snapshot, streamed
from sandbox.processes import free_port

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setattr(connection_created, "send", lambda **_: None)  # Its receivers look the alias up.
    made = []

    def make(**settings):
        # A wait for the pool would outlast the test run, so passing shows that there was none.
        options = {"pool": {"min_size": 8, "timeout": 3600}, "application_name": "apart"}
        made.append(base.DatabaseWrapper(connection.settings_dict | {"OPTIONS": options} | settings, "apart"))
        return made[-1]

    yield make
    made[0].close()
    made[0].close_pool()


def ask(database, sql):
    with database.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def test_a_caller_is_turned_away_at_once_while_the_server_is_down(connect):
    down = connect(HOST="127.0.0.1", PORT=free_port())
    for _ in range(3):
        with pytest.raises(OperationalError, match="out of reach"):
            down.ensure_connection()


def test_the_first_caller_after_a_restart_gets_a_new_connection(connect):
    database = connect()
    database.pool.open(wait=True)
    ours = "application_name = 'apart' AND datname = current_database()"
    assert ask(connection, f"SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity WHERE {ours}") == 8

    assert ask(database, "SELECT 1") == 1


def test_a_process_that_falls_silent_in_a_transaction_loses_its_locks(connect, monkeypatch):
    frozen = connect()
    with monkeypatch.context() as shortened:
        shortened.setattr(base, "LONGEST_SILENCE_MS", 500)
        frozen.set_autocommit(False)
    ask(frozen, "SELECT pg_advisory_xact_lock(1)")

    ask(connection, "SELECT pg_advisory_xact_lock(1)")
    with pytest.raises(psycopg.Error):
        frozen.connection.commit()


def test_no_cursor_outlasts_its_transaction():
    def open_cursors(rows):
        next(rows)
        return ask(connection, "SELECT count(*) FROM pg_cursors WHERE name <> ''")

    assert open_cursors(Permission.objects.iterator(2)) == 0
    with closing(streamed(Permission.objects.iterator(2))) as rows:
        assert open_cursors(rows) == 1
    assert not connection.in_atomic_block


def test_the_limit_on_silence_ends_with_the_transaction_and_spares_a_report():
    show = "SHOW idle_in_transaction_session_timeout"
    with transaction.atomic():
        assert ask(connection, show) == "10s"
    assert ask(connection, show) == "0"
    with one_snapshot():
        assert ask(connection, show) == "0"
