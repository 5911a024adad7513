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
    _switch_triggers("DISABLE")
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            yield cursor
    finally:
        _switch_triggers("ENABLE")


@transaction.atomic
def _switch_triggers(action: str) -> None:
    with connection.cursor() as cursor:
        for model in apps.get_models():
            if getattr(model._meta, "triggers", None):
                cursor.execute(f"ALTER TABLE {model._meta.db_table} {action} TRIGGER USER")


def wipe_database() -> None:
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed}
    with triggers_off() as cursor:
        cursor.execute("".join(f"DELETE FROM {table};" for table in tables.difference(KEPT_TABLES)))
