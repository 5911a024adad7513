import os
import signal
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from urllib.parse import urlsplit

import psycopg
import pytest
import redis

from config.guard import READ_MARK
from sandbox.processes import free_port
from tests.sandbox.launched import Launched, live_processes, manage, wait_for


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    # Too long for a Unix socket, with spaces, and under a folder that only its owner may enter.
    launched = Launched(tmp_path_factory.mktemp("up") / ("a long name " * 10).strip())
    yield launched
    launched.stop()


@pytest.fixture
def running(launched):
    if not launched.is_running():
        launched.start()
    return launched


def all_gone(processes):
    return not processes.keys() & live_processes().keys()


def test_the_ready_file_is_private_and_says_where_everything_is(running):
    assert running.ready_file.stat().st_mode & 0o777 == 0o600
    assert running.details.keys() == {
        *("url", "simulator_url", "database_url", "redis_url"),
        *("api_key", "admin_user", "admin_password"),
    }
    assert redis.Redis.from_url(running.details["redis_url"]).ping()
    with psycopg.connect(running.details["database_url"]) as connection:
        for durability in ("fsync", "synchronous_commit"):
            assert connection.execute(f"SHOW {durability}").fetchone() == ("on",)


def test_the_servers_refuse_strangers(running):
    database, broker = (urlsplit(running.details[name]) for name in ("database_url", "redis_url"))
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(running.details["database_url"], password="wrong")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(host=broker.hostname, port=broker.port).ping()

    command_lines = " ".join(running.descendants().values())
    for secret in (database.password, broker.password, running.details["api_key"]):
        assert secret not in command_lines


def test_a_command_finds_the_running_sandbox(running):
    assert manage("audit", QUITTANCE_DATA_DIR=str(running.data_dir)).returncode == 0


def test_production_refuses_a_sandboxs_database(running):
    servers = {name.upper(): running.details[name] for name in ("database_url", "redis_url")}
    result = manage("beat", SECRET_KEY=token_hex(), ALLOWED_HOSTS="localhost", **servers)
    assert result.returncode == 1
    assert "production refuses" in result.stderr


def test_a_second_up_leaves_the_first_alone(running):
    second = manage("up", "--data-dir", running.data_dir)
    assert second.returncode == 1
    assert "already running" in second.stderr
    assert running.ready_file.exists()


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = manage("up", "--data-dir", tmp_path, "--port", port)
    assert result.returncode == 1
    assert f"Port {port}: Address already in use" in result.stderr


def test_a_database_with_other_data_is_refused_untouched(running, tmp_path):
    with psycopg.connect(running.details["database_url"], autocommit=True) as connection:
        connection.execute("CREATE DATABASE shop")
    shop_url = urlsplit(running.details["database_url"])._replace(path="/shop").geturl()
    with psycopg.connect(shop_url, autocommit=True) as shop:
        shop.execute("CREATE TABLE orders ()")

        result = manage("up", "--data-dir", tmp_path, "--port", free_port(), DATABASE_URL=shop_url)

        assert result.returncode == 1
        assert "neither empty nor a sandbox's" in result.stderr
        assert shop.execute("SELECT relname FROM pg_stat_user_tables").fetchall() == [("orders",)]
        assert shop.execute(READ_MARK).fetchone() == ("standard public schema",)


def test_a_start_after_killing_everything_keeps_the_data_the_key_and_the_clock(running):
    key, later = running.details["api_key"], datetime.now(UTC) + timedelta(hours=1)
    running.call("sandbox/clock", advance_to=later.isoformat())
    merchant = running.call("merchants", id="shop", name="The Shop")
    for pid in [running.process.pid, *running.descendants()]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    running.output()

    running.start()

    assert running.details["api_key"] == key
    assert running.call("merchants/shop") == merchant
    assert datetime.fromisoformat(running.call("sandbox/clock")["now"]) > later


def test_sigterm_stops_everything_and_commands_then_say_so(running):
    processes = running.descendants()
    running.stop()

    assert running.process.returncode == 0
    wait_for(lambda: all_gone(processes), seconds=2)
    assert not running.ready_file.exists()
    assert "No sandbox is running" in manage("audit", QUITTANCE_DATA_DIR=str(running.data_dir)).stderr
