"""Turns typed functions into REST framework views, described in OpenAPI by their annotations."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar, cast, get_type_hints
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern, path
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core import fields
from core.api import idempotency
from core.api.access import Audience, InAudience
from core.api.formats import MsgspecRenderer, read_body, read_large_body
from core.api.openapi import describe
from core.api.problems import problem_response
from core.db.group_commit import group_commit
from core.db.transaction import Transaction
from core.ids import digest, random_id
from core.models import Client, Subledger
from core.refusals import Refusal, Refused

R = TypeVar("R")
View = TypeVar("View", bound=Callable[..., Any])


@dataclass
class ApiRequest:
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
        act: idempotency.Act,
        present: Callable[[Transaction, UUID], R],
        scope: str = "",
        **options: Any,
    ) -> R:
        request = msgspec.json.encode(self.arguments, order="sorted").decode()
        key = idempotency.Key(self.client.pk, self.key_text, digest(self.fingerprint, request), scope)
        try:
            return cast(R, idempotency.once(key, subledger, act, present, **options))
        finally:
            self.replayed = key.replayed

    def once_if_keyed(self, subledger: Subledger, act: idempotency.Act, present: Callable[[Transaction, UUID], R]) -> R:
        """For a request that is safe to repeat by its nature, and so needs no key."""
        if "HTTP_IDEMPOTENCY_KEY" in self.http.META:  # An empty one is a mistake, and is refused.
            return self.once(subledger, act, present)
        request_id = random_id(subledger.id)

        def run(tx: Transaction) -> R:
            act(tx, request_id)
            return present(tx, request_id)

        return group_commit(run, subledger)


# One path. `Routes` makes a subclass for each. It has no docstring, which would show in the OpenAPI description.
class Resource(APIView):
    http_method_names = ["get", "post", "put"]
    audience: ClassVar[Audience]
    functions: ClassVar[dict[str, Callable[..., Any]]]  # By method.
    call: ApiRequest | None = None

    def setup(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().setup(request, *args, **kwargs)
        if function := self.functions.get(str(request.method)):
            # REST framework's decorators, such as `@permission_classes`, leave their settings on the function.
            vars(self).update(vars(function))

    @property
    def allowed_methods(self) -> list[str]:
        return list(self.functions)

    def get_permissions(self) -> list[Any]:
        """The scope is checked besides `permission_classes`, so that no setting opens a route to every client."""
        return [InAudience(), *super().get_permissions()]

    def check_permissions(self, request: Request) -> None:
        method = str(request._request.method)
        if method not in self.functions and request.successful_authenticator:
            raise MethodNotAllowed(method)  # No scope or wait would help, so this is said first.
        super().check_permissions(request)

    def get_exception_handler(self) -> Any:
        """Another handler will not know our refusals, and what it leaves is still answered as a problem."""
        handler = super().get_exception_handler()
        return lambda error, context: handler(error, context) or problem_response(error)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if self.call and self.call.replayed:
            response["Idempotent-Replayed"] = "true"
        return super().finalize_response(request, response, *args, **kwargs)


class Routes:
    """A view takes an `ApiRequest`, the path's parameters, and optionally a `body` or a `query`."""

    def __init__(self, scope: str | None, *, platform_only: bool = False) -> None:
        self.audience = Audience(scope, platform_only)
        self._handlers: dict[str, dict[str, Callable[..., HttpResponseBase]]] = defaultdict(dict)
        self._functions: dict[str, dict[str, Callable[..., Any]]] = defaultdict(dict)

    def __call__(
        self,
        method: str,
        route: str,
        status: int = 200,
        *,
        keyed: bool | None = None,
        fingerprint: str = "",
        largest_body: int = 0,
    ) -> Callable[[View], View]:
        """`keyed` says whether an idempotency key is required. Without it, the view takes none.

        `fingerprint` is hashed into every stored key, so it can never change: a retry would pass for another request.
        `largest_body`, in bytes, takes the place of the API's limit, for a client that may call the route.
        """
        if (keyed is None) == bool(fingerprint):
            raise TypeError(f"{route} needs both `keyed` and `fingerprint`, or neither")

        def register(view: View) -> View:
            types = get_type_hints(view, include_extras=True)

            def handle(resource: Resource, request: Request, /, **parameters: str) -> HttpResponseBase:
                if largest_body:
                    read_large_body(request._request, largest_body)
                arguments = _read_arguments(request, parameters, types)
                resource.call = call = ApiRequest(request._request, cast(Client, request.user), fingerprint, arguments)
                if keyed and not call.has_key:
                    raise Refused(Refusal.IDEMPOTENCY_KEY_MISSING)
                reply = view(call, **arguments)
                if isinstance(reply, HttpResponseBase):
                    return reply
                if not isinstance(request.accepted_renderer, MsgspecRenderer):  # Another knows no structs.
                    reply = msgspec.json.decode(msgspec.json.encode(reply))
                return Response(reply, status)

            self._functions[route][method] = view
            self._handlers[route][method.lower()] = describe(view, types, status, keyed, self.audience.scope)(handle)
            return view

        return register

    @cached_property
    def urls(self) -> list[URLPattern]:
        return [path(f"v1/{route}", self._resource(route).as_view()) for route in self._handlers]

    def _resource(self, route: str) -> type[Resource]:
        own = {"audience": self.audience, "functions": dict(sorted(self._functions[route].items()))}
        return type("Resource", (Resource,), own | self._handlers[route])


def _read_arguments(request: Request, parameters: dict[str, str], types: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: fields.convert(value, types[name], name) for name, value in parameters.items()}
    if "query" in types:
        arguments["query"] = fields.convert(request.query_params.dict(), types["query"], "query")
    elif request._request.META.get("QUERY_STRING"):  # Ignored, `?dry_run=true` would move money.
        fields.convert(request.query_params.dict(), fields.Body, "query")
    if "body" in types:
        arguments["body"] = read_body(request, types["body"])
    return arguments


def found(record: R | None) -> R:
    if record is None:
        raise Refused(Refusal.NOT_FOUND)
    return record
