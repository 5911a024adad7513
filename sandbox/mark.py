"""Keeps a sandbox off any database that might hold real data."""

import psycopg

from config.guard import READ_MARK, SANDBOX_MARK
from sandbox.processes import LaunchError

# What an extension brought along, such as a statistics view, is nobody's data.
HAS_TABLES = """
    SELECT EXISTS (
        SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'f', 'm', 'v') AND nspname !~ '^(pg_|information_schema$)'
            AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
    )
"""


def mark_as_sandbox(database_url: str) -> None:
    """Marks an empty database, accepts a marked one, and refuses any other."""
    try:
        with psycopg.connect(database_url, connect_timeout=10) as connection:
            if connection.execute(READ_MARK).fetchone() == (SANDBOX_MARK,):
                return
            if connection.execute(HAS_TABLES).fetchone() == (True,):
                raise LaunchError(
                    f"The database {connection.info.dbname} is neither empty nor a sandbox's, so it was left "
                    "untouched. Unset DATABASE_URL, or name an empty database."
                )
            connection.execute(f"COMMENT ON SCHEMA public IS '{SANDBOX_MARK}'")
    except psycopg.Error as error:
        raise LaunchError(f"The database in DATABASE_URL cannot be used: {error}") from error
