"""Turns typed functions into REST framework views, described in OpenAPI by their annotations."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_type_hints
from uuid import UUID

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import URLPattern, path
from rest_framework.authentication import BaseAuthentication
from rest_framework.renderers import JSONRenderer
from rest_framework.views import APIView

from core import fields, idempotency, limits
from core.api.openapi import describe
from core.api.problems import problem_response
from core.clients import client_with_key
from core.ids import digest
from core.locks import commit
from core.models import Client, Scope, Subledger
from core.refusals import Invalid, Refusal, Refused

R = TypeVar("R")
View = TypeVar("View", bound=Callable[..., Any])


@dataclass
class Call:
    """One authenticated request, as a view function sees it."""

    http: HttpRequest
    client: Client
    fingerprint: str
    arguments: dict[str, Any]
    replayed: bool = False

    @property
    def has_key(self) -> bool:
        return bool(self.http.META.get("HTTP_IDEMPOTENCY_KEY"))

    @property
    def key_text(self) -> str:
        if not self.has_key:
            raise Refused(Refusal.IDEMPOTENCY_KEY_MISSING)
        return fields.convert(self.http.META["HTTP_IDEMPOTENCY_KEY"], fields.KeyText, "Idempotency-Key")

    def once(
        self,
        subledger: Subledger,
        act: Callable[[UUID], object],
        present: Callable[[UUID], R],
        scope: str = "",
        **options: Any,
    ) -> R:
        request = msgspec.json.encode(self.arguments, order="sorted").decode()
        key = idempotency.Key(self.client.pk, self.key_text, digest(self.fingerprint, request), scope)
        try:
            return cast(R, idempotency.once(key, subledger, act, present, **options))
        finally:
            self.replayed = key.replayed

    def once_if_keyed(self, subledger: Subledger, act: Callable[[object], object], present: Callable[[object], R]) -> R:
        """For a request that is safe to repeat by its nature, and so needs no key."""
        if "HTTP_IDEMPOTENCY_KEY" in self.http.META:  # An empty one is a mistake, and is refused.
            return self.once(subledger, act, present)

        def run() -> R:
            act(None)
            return present(None)

        return commit(run, subledger)


class BearerKey(BaseAuthentication):
    def authenticate(self, request: HttpRequest) -> tuple[Client, None]:
        scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        client = client_with_key(key.strip()) if scheme.lower() == "bearer" else None
        if not client:
            raise Refused(Refusal.UNAUTHENTICATED)
        return client, None


class Resource(APIView):
    authentication_classes = [BearerKey]
    permission_classes = []
    renderer_classes = [JSONRenderer]
    http_method_names = ["get", "post", "put"]

    def dispatch(self, request: HttpRequest, **parameters: str) -> HttpResponseBase:
        """There is nothing to negotiate, parse or render, and those steps took a third of a spend's Python."""
        try:
            client, _ = BearerKey().authenticate(request)
            method = str(request.method).lower()
            if method in self.http_method_names and hasattr(self, method):
                return getattr(self, method)(request, client, **parameters)
        except Exception as error:
            return problem_response(error)
        response = problem_response(Refused(Refusal.METHOD_NOT_ALLOWED))
        response["Allow"] = ", ".join(self.allowed_methods)
        return response


class Routes:
    """A view takes a `Call`, the path's parameters, and optionally a `body` or a `query`."""

    def __init__(self, scope: Scope | None) -> None:
        self.scope = scope
        self.handlers: dict[str, dict[str, Callable[..., HttpResponseBase]]] = defaultdict(dict)

    def __call__(
        self, method: str, route: str, status: int = 200, *, keyed: bool | None = None, fingerprint: str = ""
    ) -> Callable[[View], View]:
        """`keyed` says whether an idempotency key is required. Without it, the view takes none.

        `fingerprint` is hashed into every stored key, so it can never change: a retry would pass for another request.
        """
        if (keyed is None) == bool(fingerprint):
            raise TypeError(f"{route} needs both `keyed` and `fingerprint`, or neither")

        def register(view: View) -> View:
            types = get_type_hints(view, include_extras=True)

            def handle(_: Resource, http: HttpRequest, client: Client, /, **parameters: str) -> HttpResponseBase:
                self._admit(client)
                call = Call(http, client, fingerprint, _read_arguments(http, parameters, types))
                if keyed and not call.has_key:
                    raise Refused(Refusal.IDEMPOTENCY_KEY_MISSING)
                try:
                    reply = view(call, **call.arguments)
                    if isinstance(reply, StreamingHttpResponse):
                        return reply
                    response = HttpResponse(msgspec.json.encode(reply), "application/json", status)
                except Refused as refused:
                    response = problem_response(refused)
                if call.replayed:
                    response["Idempotent-Replayed"] = "true"
                return response

            self.handlers[route][method.lower()] = describe(view, types, status, keyed, self.scope)(handle)
            return view

        return register

    def _admit(self, client: Client) -> None:
        if self.scope and self.scope not in client.scopes:
            raise Refused(Refusal.FORBIDDEN, f"This client lacks the scope `{self.scope}`.")
        if client.merchant and self.scope in (Scope.WALLETS, None):
            raise Refused(Refusal.FORBIDDEN, "This is not for a client that is bound to one merchant.")
        if rate := settings.CLIENT_REQUESTS_PER_SECOND:
            limits.admit(f"client:{client.pk}", rate)

    @property
    def urls(self) -> list[URLPattern]:
        return [
            path(f"v1/{route}", cast(type[Resource], type("Resource", (Resource,), handlers)).as_view())
            for route, handlers in self.handlers.items()
        ]


def _read_arguments(request: HttpRequest, parameters: dict[str, str], types: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: fields.convert(value, types[name], name) for name, value in parameters.items()}
    if "query" in types:
        arguments["query"] = fields.convert(request.GET.dict(), types["query"], "query")
    elif request.META.get("QUERY_STRING"):  # Ignored, `?dry_run=true` would move money.
        fields.convert(request.GET.dict(), fields.Body, "query")
    if "body" in types:
        # A body whose sender hung up must not pass for one that leaves out every field.
        if not request.body and (
            request.META.get("CONTENT_LENGTH", "").strip("0") or "HTTP_TRANSFER_ENCODING" in request.META
        ):
            raise Invalid("body", "It was announced, and did not come. For no fields, send {}")
        arguments["body"] = fields.decode(request.body, types["body"])
    return arguments


def found(record: R | None) -> R:
    if record is None:
        raise Refused(Refusal.NOT_FOUND)
    return record
