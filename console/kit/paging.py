"""Pages a list by its last row, so a far page costs what the first does, and no row is skipped or repeated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.core import signing
from django.core.exceptions import BadRequest
from django.db.models import Q, QuerySet
from django.utils.text import slugify

PAGE_SIZE = 100
Position = tuple[object, object]


@dataclass(frozen=True)
class Tab:
    """A part of a list. An index has to serve it, and the field that orders it is never empty in it."""

    label: str
    where: Q | Callable[[], QuerySet[Any]] = field(default_factory=Q)
    order: str = ""  # The admin's own `order` by default.

    @property
    def slug(self) -> str:
        return slugify(self.label)


def page_of(rows: QuerySet[Any], order: str, after: Position | None, size: int = PAGE_SIZE) -> tuple[list[Any], Any]:
    """The rows after a position, and the position of the next page if there is one."""
    name = order.lstrip("-")
    sign, beyond = ("-", "lt") if order.startswith("-") else ("", "gt")
    if after:
        value, pk = after
        rows = rows.filter(Q((f"{name}__{beyond}", value)) | Q((f"pk__{beyond}", pk)), Q((f"{name}__{beyond}e", value)))
    found = list(rows.order_by(order, f"{sign}pk")[: size + 1])
    return found[:size], (getattr(found[size - 1], name), found[size - 1].pk) if len(found) > size else None


def every_row(rows: QuerySet[Any], order: str) -> Iterator[Any]:
    after = None
    while True:
        found, after = page_of(rows, order, after, size=2000)
        yield from found
        if not after:
            return


def signed_position(cursor: str | None, salt: str) -> Any:
    """A position that holds a running balance is signed, so that no address can make a page show a false one."""
    try:
        return signing.loads(cursor, salt=salt) if cursor else None
    except signing.BadSignature as error:
        raise BadRequest("The position in this address is not valid.") from error
