"""Pages a list by its last row, so a far page costs what the first does, and no row is skipped or repeated."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q, QuerySet


def page_of(rows: QuerySet[Any], order: str, after: Sequence[str] | None, size: int) -> tuple[list[Any], Any]:
    """The rows after a position, and the position of the next page if there is one. The primary key breaks ties."""
    name = order.lstrip("-")
    sign, beyond = ("-", "lt") if order.startswith("-") else ("", "gt")
    if after:
        value, pk = after
        rows = rows.filter(Q((f"{name}__{beyond}", value)) | Q((f"pk__{beyond}", pk)), Q((f"{name}__{beyond}e", value)))
    found = list(rows.order_by(order, f"{sign}pk")[: size + 1])
    if len(found) <= size:
        return found, None
    last = found[size - 1]
    return found[:size], [str(getattr(last, name)), str(last.pk)]


def every_row(rows: QuerySet[Any], order: str) -> Iterator[Any]:
    after = None
    while True:
        found, after = page_of(rows, order, after, size=500)
        yield from found
        if not after:
            return
