"""Django's PostgreSQL backend, with no long wait for a server that is down or for a process that is frozen."""

from copy import copy
from typing import Any

import psycopg
from django.db.backends.postgresql import base, schema
from psycopg_pool import ConnectionPool

LONGEST_SILENCE_MS = 10_000


def _turn_away_waiters(pool: ConnectionPool) -> None:
    """Their time-out is meant for a busy pool. The pool has no public way to end it early."""
    with pool._lock:
        while pool._waiting:
            pool._waiting.popleft().fail(psycopg.OperationalError("PostgreSQL is out of reach"))


class SchemaEditor(schema.DatabaseSchemaEditor):
    def add_field(self, model: Any, field: Any) -> None:
        """Citus refuses a new column that brings a check along, as a positive integer does, so that comes after."""
        check, unchecked = field.db_parameters(self.connection)["check"], copy(field)
        unchecked.db_check = lambda _: None
        super().add_field(model, unchecked if check else field)
        if check:
            name = f"{model._meta.db_table}_{field.column}_check"  # As PostgreSQL would name it.
            self.execute(self._create_check_sql(model, name, check))  # type: ignore[attr-defined]


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = SchemaEditor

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
