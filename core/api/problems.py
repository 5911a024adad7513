"""Errors as RFC 9457 problem details."""

import logging
from typing import Annotated, Any

import msgspec
from django.core.exceptions import DisallowedHost, PermissionDenied, RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, UnreadablePostError
from django.views.decorators.csrf import csrf_exempt
from django.views.defaults import server_error
from rest_framework import exceptions

from core.api.middleware import API_PREFIX
from core.downloads import TooManyDownloads
from core.logs import request_id
from core.refusals import Invalid, Refusal, Refused

logger = logging.getLogger(__name__)
CONTENT_TYPE = "application/problem+json"
RETRYABLE = (Refusal.IDEMPOTENCY_KEY_IN_USE, Refusal.RATE_LIMITED, Refusal.INTERNAL_ERROR, Refusal.UNAVAILABLE)
BY_STATUS = {
    refusal.status: refusal
    for refusal in (
        *(Refusal.UNAUTHENTICATED, Refusal.FORBIDDEN, Refusal.NOT_FOUND, Refusal.METHOD_NOT_ALLOWED),
        *(Refusal.TOO_LARGE, Refusal.RATE_LIMITED, Refusal.UNAVAILABLE),
    )
}


class Problem(msgspec.Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    code: str
    detail: str
    retryable: Annotated[bool, msgspec.Meta(description="Whether the same request may succeed later.")]
    request_id: str
    field: Annotated[str, msgspec.Meta(description="For `invalid`, the field or header at fault.")] = ""

    @classmethod
    def of(cls, refused: Refused, request_id: str) -> "Problem":
        refusal = refused.refusal
        return cls(
            type=f"urn:quittance:problem:{refusal.code}",
            title=refusal.title,
            status=refusal.status,
            code=refusal.code,
            detail=str(refused),
            retryable=refusal in RETRYABLE,
            request_id=request_id,
            field=refused.field,
        )


def _from_rest_framework(error: exceptions.APIException) -> Refused:
    """By its status. `problem_response` keeps the status and the code of one that we have no refusal for."""
    by_class = Refusal.INVALID if error.status_code < 500 else Refusal.INTERNAL_ERROR
    refusal = BY_STATUS.get(error.status_code, by_class)
    is_stock = isinstance(error, exceptions.NotAuthenticated | exceptions.MethodNotAllowed | exceptions.Throttled)
    retry_seconds = (getattr(error, "wait", None) or 1) if refusal in RETRYABLE else 0
    return Refused(refusal, "" if is_stock else str(error.detail), retry_seconds=retry_seconds)


def _as_refused(error: Exception) -> Refused:
    match error:
        case Refused():
            return error
        case exceptions.APIException():
            return _from_rest_framework(error)
        case PermissionDenied():
            return Refused(Refusal.FORBIDDEN, str(error))
        case Http404():
            return Refused(Refusal.NOT_FOUND)
        case RequestDataTooBig():
            return Refused(Refusal.TOO_LARGE)
        case TooManyFieldsSent():
            return Invalid("query", "Too many parameters")
        case DisallowedHost():
            return Invalid("Host", "Expected one of this server's names")
        case UnreadablePostError():
            return Invalid("body", "It was cut short")
        case TooManyDownloads():
            return Refused(Refusal.UNAVAILABLE, str(error), retry_seconds=error.retry_seconds)
        case InterfaceError() | OperationalError():
            return Refused(Refusal.UNAVAILABLE, retry_seconds=1)
    return Refused(Refusal.INTERNAL_ERROR, retry_seconds=1)


def problem_response(error: Exception) -> HttpResponse:
    refused = _as_refused(error)
    refusal = refused.refusal
    problem = Problem.of(refused, request_id.get())
    if isinstance(error, exceptions.APIException) and error.status_code != refusal.status:
        problem.status, problem.code = error.status_code, error.default_code
        problem.type = f"urn:quittance:problem:{problem.code}"
    if refusal.status >= 500:
        logger.error("The request failed", exc_info=error)
    response = HttpResponse(msgspec.json.encode(problem), CONTENT_TYPE, problem.status)
    if refused.retry_seconds:
        response["Retry-After"] = refused.retry_seconds
    if refusal is Refusal.UNAUTHENTICATED:
        response["WWW-Authenticate"] = "Bearer"
    return response


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse:
    """REST framework's `EXCEPTION_HANDLER`. It answers every error, since a client must learn whether to retry."""
    response = problem_response(error)
    if challenge := getattr(error, "auth_header", None):
        response["WWW-Authenticate"] = challenge
    return response


def failed_outside_a_view(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`, for an error in a middleware or a renderer."""
    if request.path_info.startswith(API_PREFIX):
        return problem_response(Refused(Refusal.INTERNAL_ERROR, retry_seconds=1))
    return server_error(request)


@csrf_exempt
def no_such_path(request: HttpRequest) -> HttpResponse:
    return problem_response(Refused(Refusal.NOT_FOUND, "There is no such path. Paths have no trailing slash."))
