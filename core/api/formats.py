"""JSON in and out, by msgspec."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from django.http import HttpRequest, QueryDict
from rest_framework.exceptions import NotAcceptable
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.utils.encoders import JSONEncoder

from core import fields
from core.refusals import Invalid, Refusal, Refused

T = TypeVar("T")


class JsonBody(Mapping[str, Any]):
    """`request.data`. It keeps the text, since a number that went by way of a float could lose digits."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return fields.decode(self.text, dict)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


class MsgspecParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> JsonBody:
        return JsonBody(parser_context["request"]._request.body)  # The stream itself has no size limit.


class MsgspecRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return msgspec.json.encode(data, enc_hook=_plain)


def _plain(value: object) -> object:
    """For what REST framework's own replies hold, such as lazy text and subclasses of `str`."""
    return str.__str__(value) if isinstance(value, str) else JSONEncoder().default(value)


class FirstUnlessAsked(DefaultContentNegotiation):
    """No `Content-Type` or `Accept` is refused. One that matches no class gets the first."""

    def select_parser(self, request: Request, parsers: Any) -> Any:
        return (len(parsers) > 1 and super().select_parser(request, parsers)) or next(iter(parsers), None)

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        if len(renderers) > 1:
            with suppress(NotAcceptable):
                return super().select_renderer(request, renderers, format_suffix)
        return renderers[0], renderers[0].media_type


def whole_body(request: HttpRequest) -> bytes:
    """A body whose sender hung up must not pass for one that leaves out every field."""
    body, headers = request.body, request.META
    if not body and (headers.get("CONTENT_LENGTH", "").strip("0") or "HTTP_TRANSFER_ENCODING" in headers):
        raise Invalid("body", "It was announced, and did not come. For no fields, send {}")
    return body


def read_large_body(request: HttpRequest, most_bytes: int) -> None:
    """Django has one limit for all views. A body of no stated length is cut at that one before any view runs."""
    if "HTTP_TRANSFER_ENCODING" in request.META or hasattr(request, "_body"):
        return
    if int(request.META.get("CONTENT_LENGTH") or 0) > most_bytes:
        raise Refused(Refusal.TOO_LARGE, f"This call takes a body of up to {most_bytes // 2**20} MiB.")
    request._body = request.read()


def read_body(request: Request, kind: type[T]) -> T:
    """The body as `kind`, whichever parser reads it."""
    if not whole_body(request._request):
        return fields.decode(b"{}", kind)
    data: object = request.data
    if isinstance(data, JsonBody):
        return fields.decode(data.text, kind)
    if isinstance(data, QueryDict):  # A form, whose values are all text.
        return fields.convert(data.dict(), kind, "body")
    return fields.decode(msgspec.json.encode(data), kind)
