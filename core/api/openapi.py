"""Teaches drf-spectacular to read msgspec's types."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

import msgspec
from django.http import StreamingHttpResponse
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from msgspec import inspect

from core import fields

_components: dict[str, Any] = {}
_times: set[tuple[str, str]] = set()  # The fields that hold a `datetime`, each with its struct's name.


def schema_of(kind: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    _components.update(components)
    _times.update(_times_in(inspect.type_info(kind)))
    return schema


def _times_in(part: Any, place: tuple[str, str] | None = None) -> Iterator[tuple[str, str]]:
    match part:
        case inspect.DateTimeType() if place:
            yield place
        case inspect.StructType():
            for field in part.fields:
                yield from _times_in(field.type, (part.cls.__name__, field.encode_name))
        case inspect.Metadata():
            yield from _times_in(part.type, place)
        case inspect.UnionType():
            for member in part.types:
                yield from _times_in(member, place)
        case inspect.CollectionType():
            yield from _times_in(part.item_type)
        case inspect.DictType():
            yield from _times_in(part.value_type)


def one_of(*kinds: Any) -> msgspec.Meta:
    """Describes a union of replies, which msgspec itself would want tagged."""
    return msgspec.Meta(extra_json_schema={"oneOf": [schema_of(kind) for kind in kinds]})


def add_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    for component in _components.values():
        for name, schema in component.get("properties", {}).items():
            # msgspec calls a `datetime` a plain string, since it may lack a time zone. Ours never do.
            if (component["title"], name) in _times:
                next(kind for kind in schema.get("anyOf", [schema]) if kind["type"] != "null")["format"] = "date-time"
    result["components"]["schemas"] = dict(sorted(_components.items()))
    return result


def describe(
    view: Callable[..., Any], types: dict[str, Any], status: int, keyed: bool | None, scope: str | None
) -> Any:
    parameters = [
        OpenApiParameter(name, schema_of(kind), "path")
        for name, kind in types.items()
        if name not in ("call", "body", "query", "return")
    ]
    if "query" in types:
        parameters += [
            OpenApiParameter(field.encode_name, schema_of(field.type), required=field.required)
            for field in msgspec.structs.fields(types["query"])
        ]
    if keyed is not None:
        about = "Your own ID for this request. A repeat with the same key gets the first outcome."
        parameters.append(OpenApiParameter("Idempotency-Key", schema_of(fields.KeyText), "header", keyed, about))
    success: dict[Any, OpenApiResponse]
    match get_args(types["return"]):
        case reply, str(media_type) if reply is StreamingHttpResponse:
            success = {(status, media_type): OpenApiResponse(schema_of(str), "A file, with amounts in major units.")}
        case _:
            success = {status: OpenApiResponse(schema_of(types["return"]), "The record.")}
    return extend_schema(
        operation_id=view.__name__,
        summary=view.__name__.replace("_", " ").capitalize(),
        description=view.__doc__,
        tags=[str(scope or "sandbox")],
        parameters=parameters,
        request={"application/json": schema_of(types["body"])} if "body" in types else None,
        responses=success,
    )


class BearerKeyScheme(OpenApiAuthenticationExtension):
    target_class = "core.api.access.BearerKey"
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
