"""For the throw-away databases of tests and trials."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

KEPT_TABLES = ("auth_permission", "auth_group", "auth_group_permissions", "django_content_type")


@contextmanager
def triggers_off() -> Iterator[CursorWrapper]:
    """What a database's owner can do, and the product never does."""
    guarded = [model._meta.db_table for model in apps.get_models() if getattr(model._meta, "triggers", None)]
    with transaction.atomic(), connection.cursor() as cursor:
        for table in guarded:
            cursor.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
        yield cursor
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for table in guarded:
            cursor.execute(f"ALTER TABLE {table} ENABLE TRIGGER USER")


def wipe_database() -> None:
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed}
    with triggers_off() as cursor:
        cursor.execute("".join(f"DELETE FROM {table};" for table in tables.difference(KEPT_TABLES)))
