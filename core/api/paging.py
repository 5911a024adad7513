"""Lists are paged by cursor, on an ordering that ends in a unique column."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from django.core import signing
from django.db.models import QuerySet
from rest_framework.utils.urls import replace_query_param

from core.api.routing import ApiRequest
from core.fields import Body, Text
from core.paging import page_of
from core.refusals import Invalid

T = TypeVar("T")
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Page(msgspec.Struct, Generic[T]):
    results: list[T]
    next: str | None


class PageQuery(Body, kw_only=True):
    cursor: Text = ""
    limit: Limit = 100


def url_with(call: ApiRequest, name: str, value: str) -> str:
    return replace_query_param(call.http.build_absolute_uri(), name, value)


def next_url(call: ApiRequest, position: object) -> str:
    return url_with(call, "cursor", signing.dumps(position, salt=call.http.path))


def position_in(call: ApiRequest, query: PageQuery) -> Any:
    try:
        return signing.loads(query.cursor, salt=call.http.path) if query.cursor else None
    except signing.BadSignature:
        raise Invalid("cursor", "Expected the cursor of this list's `next` link") from None


def newest_first(call: ApiRequest, query: PageQuery, records: QuerySet[Any], present: Callable[[Any], T]) -> Page[T]:
    rows, position = page_of(records, "-created_at", position_in(call, query), query.limit)
    return Page([present(row) for row in rows], position and next_url(call, position))
