"""Django's PostgreSQL backend, with no long wait for a server that is down or for a process that is frozen."""

from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool

LONGEST_SILENCE_MS = 10_000


def _turn_away_waiters(pool: ConnectionPool) -> None:
    """Their time-out is meant for a busy pool. The pool has no public way to end it early."""
    with pool._lock:
        while pool._waiting:
            pool._waiting.popleft().fail(psycopg.OperationalError("PostgreSQL is out of reach"))


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], alias: str = "default") -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            # Each caller makes the pool try again. Left alone it backs off, for minutes after a long outage.
            pool.update(reconnect_timeout=0, reconnect_failed=_turn_away_waiters)
        super().__init__(settings_dict, alias)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # A restart breaks them all. The pool's own check would try each, sleeping ever longer in between.
            self.pool.drain()
            self.pool.putconn(connection)
            return super().get_new_connection(conn_params)
        return connection

    def chunked_cursor(self) -> Any:
        """Rows are streamed inside a transaction only, since PgBouncer loses a cursor that outlasts one."""
        return super().chunked_cursor() if self.in_atomic_block else self.cursor()

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if not autocommit:
            # The server takes a frozen process's locks away. LOCAL, so that it holds behind PgBouncer too.
            with self.wrap_database_errors:
                self.connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = {LONGEST_SILENCE_MS}")
