"""Lists are paged by cursor, on an ordering that ends in a unique column."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from django.core import signing
from django.db.models import Q, QuerySet
from rest_framework.utils.urls import replace_query_param

from core.api.routing import Call
from core.fields import Body, Text
from core.refusals import Invalid

T = TypeVar("T")
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Page(msgspec.Struct, Generic[T]):
    results: list[T]
    next: str | None


class PageQuery(Body, kw_only=True):
    cursor: Text = ""
    limit: Limit = 100


def url_with(call: Call, name: str, value: str) -> str:
    return replace_query_param(call.http.build_absolute_uri(), name, value)


def next_url(call: Call, position: object) -> str:
    return url_with(call, "cursor", signing.dumps(position, salt=call.http.path))


def position_in(call: Call, query: PageQuery) -> Any:
    try:
        return signing.loads(query.cursor, salt=call.http.path) if query.cursor else None
    except signing.BadSignature:
        raise Invalid("cursor", "Expected the cursor of this list's `next` link") from None


def newest_first(call: Call, query: PageQuery, records: QuerySet[Any], present: Callable[[Any], T]) -> Page[T]:
    if position := position_in(call, query):
        created_at, record_id = position
        records = records.filter(Q(created_at__lt=created_at) | Q(pk__lt=record_id), created_at__lte=created_at)
    rows = list(records.order_by("-created_at", "-pk")[: query.limit + 1])
    shown = rows[: query.limit]
    link = next_url(call, [shown[-1].created_at.isoformat(), str(shown[-1].pk)]) if rows != shown else None
    return Page([present(row) for row in shown], link)
