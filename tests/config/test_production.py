"""Production's settings, on the test run's own servers."""

import os
import socket
from secrets import token_hex
from urllib.parse import urlsplit

import psycopg
import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.test import override_settings

from config import preflight
from sandbox.processes import LOOPBACK
from tests.sandbox.launched import manage


@pytest.fixture
def production():
    return {
        "SECRET_KEY": token_hex(),
        "ALLOWED_HOSTS": "pay.example.com",
        "DATABASE_URL": urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/test_empty_{token_hex(4)}").geturl(),
        "REDIS_URL": settings.REDIS_URL,
    }


@pytest.fixture
def empty_database(production):
    name = urlsplit(production["DATABASE_URL"]).path[1:]
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_productions_settings_pass_djangos_deployment_checks(production):
    result = manage("check", "--deploy", "--fail-level=WARNING", **production)

    assert result.returncode == 0, result.stderr
    assert "no issues" in result.stdout


def test_a_missing_setting_stops_the_start_in_one_line():
    result = manage("web", SECRET_KEY=token_hex())

    assert (result.returncode, result.stderr) == (1, "Set the ALLOWED_HOSTS environment variable\n")


def test_a_database_that_cannot_be_opened_is_named_with_the_cause(production):
    result = manage("audit", **production)

    assert result.returncode == 1
    assert result.stderr.startswith("DATABASE_URL cannot be used: ")
    assert "does not exist" in result.stderr


def test_no_process_starts_before_the_migrations(production, empty_database):
    result = manage("worker", **production)

    assert result.returncode == 1
    assert result.stderr == "The database in DATABASE_URL is not up to date. Run: quittance migrate\n"


def test_only_the_web_process_starts_while_redis_is_down(database, caplog):
    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind((LOOPBACK, 0))
        with override_settings(REDIS_URL=f"redis://{LOOPBACK}:{closed.getsockname()[1]}"):
            preflight.check_before("web", is_process=True)
            with pytest.raises(ImproperlyConfigured, match="REDIS_URL cannot be used"):
                preflight.check_before("worker", is_process=True)

    assert "REDIS_URL does not answer" in caplog.text


def test_a_wrong_redis_login_stops_the_web_process_too(database):
    server = urlsplit(settings.REDIS_URL)
    stranger = server._replace(netloc=f"stranger:wrong@{server.netloc.rpartition('@')[2]}").geturl()

    with override_settings(REDIS_URL=stranger), pytest.raises(ImproperlyConfigured, match="REDIS_URL cannot be used"):
        preflight.check_before("web", is_process=True)


def test_a_command_with_settings_of_its_own_needs_none_of_productions():
    result = manage("diffsettings", "--settings=sandbox.offline_settings")

    assert result.returncode == 0, result.stderr
