"""Tries the servers that production's settings name, so that a process with wrong ones never starts."""

import logging

import psycopg
import redis
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

OLDEST_POSTGRESQL = 15

logger = logging.getLogger(__name__)


def check_before(command: str, *, is_process: bool) -> None:
    _check_database()
    if is_process:
        _check_migrations()
        _check_redis(is_needed=command != "web")
    connection.close()


def _check_database() -> None:
    try:
        # Not through the pool, which would hide why the connection failed.
        with psycopg.connect(**connection.get_connection_params()) as probe:
            major = probe.info.server_version // 10_000
    except psycopg.Error as error:
        raise ImproperlyConfigured(f"DATABASE_URL cannot be used: {error}") from None
    if major < OLDEST_POSTGRESQL:
        raise ImproperlyConfigured(f"DATABASE_URL names PostgreSQL {major}. Use {OLDEST_POSTGRESQL} or later")
    connection.ensure_connection()  # This is where config.guard refuses a sandbox's database.


def _check_migrations() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise ImproperlyConfigured("The database in DATABASE_URL is not up to date. Run: quittance migrate")


def _check_redis(*, is_needed: bool) -> None:
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=5, socket_timeout=5) as server:
            server.ping()
    except (redis.RedisError, TypeError, ValueError) as error:  # The last two are for a bad option in the URL.
        is_down = type(error) in (redis.ConnectionError, redis.TimeoutError, redis.BusyLoadingError)
        if is_needed or not is_down:
            raise ImproperlyConfigured(f"REDIS_URL cannot be used: {error}") from None
        logger.warning("The server in REDIS_URL does not answer. Requests are served without it: %s", error)
