from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import connection, transaction

T = TypeVar("T")


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Makes several reads agree with each other. Inside a transaction, its lock does that already."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        # It locks no rows, so a long report may take its time between two reads.
        cursor.execute(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;"
            "SET LOCAL idle_in_transaction_session_timeout TO DEFAULT"
        )
        yield


def streamed(rows: Iterable[T]) -> Iterator[T]:
    """Reads rows as they are asked for, all from one snapshot. Give it a queryset's `iterator()`, or a generator."""
    with one_snapshot():
        yield from rows
