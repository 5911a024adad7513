"""Who is calling, what they may call, and how often. `request.user` is the `Client` that owns the API key."""

from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from core import limits
from core.api.clients import client_with_key
from core.models import Client
from core.refusals import Refused


def client_of(request: HttpRequest) -> Client | None:
    scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return client_with_key(key.strip()) if scheme.lower() == "bearer" else None


class BearerKey(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Client, None] | None:
        """A token that is no key of ours is left to the next class, which may know it."""
        client = client_of(request._request)
        return (client, None) if client else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Audience(NamedTuple):
    """The clients that a route is for."""

    scope: str | None
    platform_only: bool  # Not for a client that is bound to one merchant.

    def objection_to(self, user: object) -> str:
        if not isinstance(user, Client):
            return "Only an API client may call this."
        if self.scope and self.scope not in user.scopes:
            return f"This client lacks the scope `{self.scope}`."
        if self.platform_only and user.merchant:
            return "This is not for a client that is bound to one merchant."
        return ""


class InAudience(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        self.message = view.audience.objection_to(request.user)
        return not self.message


def count_request(client: Client) -> None:
    """Refuses one that is over the client's rate, which all web processes share."""
    if rate := settings.CLIENT_REQUESTS_PER_SECOND:
        limits.admit(f"client:{client.pk}", rate)


class ClientRate(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        user: object = request.user
        try:
            if isinstance(user, Client):
                count_request(user)
        except Refused as refused:
            self.retry_seconds = refused.retry_seconds
            return False
        return True

    def wait(self) -> int:
        return self.retry_seconds
