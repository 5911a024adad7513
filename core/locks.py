"""The one lock rule: a transaction locks the subledgers that it will write, in ascending order.

Merchants' subledgers sort last, so code that holds any other lock may still take one merchant's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import connection, transaction

from core.ids import parse_id, subledger_of
from core.models import Subledger
from core.records import Record

R = TypeVar("R", bound=Record)


def lock(*subledgers: Subledger) -> None:
    """Opens each subledger on its first use."""
    with connection.cursor() as cursor:
        for subledger in sorted(subledgers, key=lambda subledger: subledger.id):
            cursor.execute("SELECT core_lock(%s, %s)", [subledger.id, subledger.name])


@contextmanager
def locked(model: type[R], record_id: object) -> Iterator[R]:
    """A transaction that holds a record's subledger, and the record as it stands under that lock."""
    parsed = parse_id(record_id)
    with transaction.atomic():
        if parsed:
            Subledger.objects.select_for_update().get(pk=subledger_of(parsed))
        yield model.load(record_id)


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Makes several reads agree with each other. Inside a transaction, its lock does that already."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield
