"""Keeps production off a sandbox's database, whose money is not real. Importing this module turns it on."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db.backends.signals import connection_created
from django.dispatch import receiver

SANDBOX_MARK = "quittance sandbox"
READ_MARK = "SELECT obj_description(to_regnamespace('public'), 'pg_namespace')"
_cleared_aliases: set[str] = set()


@receiver(connection_created)
def refuse_a_sandbox_database(connection: Any, **_: object) -> None:
    if connection.alias in _cleared_aliases or hasattr(settings, "SANDBOX_DIR"):
        return
    with connection.cursor() as cursor:
        cursor.execute(READ_MARK)
        (mark,) = cursor.fetchone()
    if mark == SANDBOX_MARK:
        connection.close()  # Left open, it would serve the next query unchecked.
        raise ImproperlyConfigured("DATABASE_URL names a sandbox's database, which production refuses to use")
    _cleared_aliases.add(connection.alias)
