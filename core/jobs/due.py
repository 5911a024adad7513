"""Finds the rows whose time has come, and claims them with a lease."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import F, Min, Model, QuerySet

from core import clock
from core.jobs.items import each
from core.jobs.queue import BATCH_SIZE


def earliest(model: type[Model], field: str) -> Callable[[], datetime | None]:
    return lambda: model._default_manager.aggregate(at=Min(field))["at"]


def claim_due(
    rows: QuerySet[Any], field: str, *, lease: timedelta, limit: int, order: Any = None, **changes: str
) -> list[Any]:
    """Takes the due rows, by default oldest first, and makes them due again after the lease in case we die."""
    if not limit:
        return []  # Django makes no SQL for an empty slice.
    now = clock.now()
    due = rows.filter(**{f"{field}__lte": now}).annotate(place=order or F(field)).order_by("place")
    select, parameters = due.values_list("pk", "place")[:limit].query.sql_with_params()
    assignments = ", ".join(f"{column} = %s" for column in [field, *changes])
    with connection.cursor() as cursor:
        # The second test of the time makes the later of two schedulers pass over what the first took.
        cursor.execute(
            f"""WITH due (id, place) AS MATERIALIZED ({select})
                UPDATE {rows.model._meta.db_table} AS claimed SET {assignments} FROM due
                WHERE claimed.id = due.id AND claimed.{field} <= %s RETURNING due.place, due.id""",
            [*parameters, now + lease, *changes.values(), now],
        )
        return [row_id for _, row_id in sorted(cursor.fetchall())]


def due_batches(rows: QuerySet[Any], field: str) -> Iterator[list[Any]]:
    """The IDs of every due row. One that its handler leaves as it is falls due again in five minutes."""
    while ids := claim_due(rows, field, lease=timedelta(minutes=5), limit=BATCH_SIZE):
        yield ids


def handle_due(rows: QuerySet[Any], field: str, handle: Callable[[Any], object]) -> int:
    return sum(each(ids, handle) for ids in due_batches(rows, field))
