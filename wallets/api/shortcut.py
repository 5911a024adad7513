"""The one route that may go around REST framework: a single spend, whose rate would otherwise fall by over a tenth.

It gives the answer that the full path gives, and that holds only for the middleware and the classes listed here.
With any others it stands aside, so a change of settings makes spends slower, and is never skipped.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.urls import resolve
from rest_framework.permissions import IsAuthenticated

from core import fields
from core.api import access, formats, problems
from core.api.routing import ApiRequest
from wallets.api.spends import NewSpend, route

Handler = Callable[[HttpRequest], HttpResponse]

# Those after the shortcut do nothing to a request that has an API key.
COVERED_MIDDLEWARE = [
    "core.logs.name_requests",
    "ops.probes.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "wallets.api.shortcut.spend_shortcut",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "core.api.middleware.ConsoleCommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_otp.middleware.OTPMiddleware",
    "console.uploads.limit_uploads",
    "core.api.middleware.ConsoleMessageMiddleware",
    "axes.middleware.AxesMiddleware",
]
COVERED_POLICIES = {
    "authentication_classes": [access.BearerKey],
    "permission_classes": [IsAuthenticated],
    "throttle_classes": [access.ClientRate],
    "parser_classes": [formats.MsgspecParser],
    "renderer_classes": [formats.MsgspecRenderer],
    "content_negotiation_class": formats.FirstUnlessAsked,
    "versioning_class": None,
    "settings.EXCEPTION_HANDLER": problems.exception_handler,
}
SPEND_PATH = re.compile(r"/v1/wallets/([^/]+)/spends")

_policies_of, _covered = attrgetter(*COVERED_POLICIES), tuple(COVERED_POLICIES.values())
_view: Any = next(url.callback for url in route.urls if SPEND_PATH.fullmatch(f"/{url.pattern}"))
_spend_credits = _view.cls.functions["POST"]


def spend_shortcut(get_response: Handler) -> Handler:
    if list(settings.MIDDLEWARE) != COVERED_MIDDLEWARE:
        raise MiddlewareNotUsed("MIDDLEWARE has changed, so spends take the full path")

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "POST" and (path := SPEND_PATH.fullmatch(request.path_info)) and _is_covered(request):
            return _spend(request, path[1]) or get_response(request)
        return get_response(request)

    return middleware


def _is_covered(request: HttpRequest) -> bool:
    return (
        _policies_of(_view.cls) == _covered
        and not vars(_spend_credits)  # Where decorators such as `@permission_classes` leave their settings.
        and not request.META.get("QUERY_STRING")
        and resolve(request.path_info).func is _view  # The URLs have not wrapped or replaced it.
    )


def _spend(request: HttpRequest, player: str) -> HttpResponse | None:
    """A client that may not spend is left for the full path to refuse."""
    call = None
    try:
        client = access.client_of(request)
        if not client or route.audience.objection_to(client):
            return None
        access.count_request(client)
        call = ApiRequest(request, client, fingerprint="", arguments={})  # A spend makes its own fingerprint.
        player = fields.convert(player, fields.Name, "player")
        reply = _spend_credits(call, player, fields.decode(formats.whole_body(request), NewSpend))
        response = HttpResponse(msgspec.json.encode(reply), "application/json", 201)
    except Exception as error:
        response = problems.problem_response(error)
    if call and call.replayed:
        response["Idempotent-Replayed"] = "true"
    response["Allow"] = "POST"
    return response
