"""Errors as RFC 9457 problem details."""

import logging
from typing import Annotated

import msgspec
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.views.decorators.csrf import csrf_exempt

from core.downloads import TooManyDownloads
from core.logs import request_id
from core.refusals import Invalid, Refusal, Refused

logger = logging.getLogger(__name__)
CONTENT_TYPE = "application/problem+json"
RETRYABLE = (Refusal.IDEMPOTENCY_KEY_IN_USE, Refusal.RATE_LIMITED, Refusal.INTERNAL_ERROR, Refusal.UNAVAILABLE)


class Problem(msgspec.Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    code: Annotated[str, msgspec.Meta(extra_json_schema={"enum": [refusal.code for refusal in Refusal]})]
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


def _as_refused(error: Exception) -> Refused:
    match error:
        case Refused():
            return error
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
    if refusal.status >= 500:
        logger.error("The request failed", exc_info=error)
    response = HttpResponse(msgspec.json.encode(problem), CONTENT_TYPE, refusal.status)
    if refused.retry_seconds:
        response["Retry-After"] = refused.retry_seconds
    if refusal is Refusal.UNAUTHENTICATED:
        response["WWW-Authenticate"] = "Bearer"
    return response


@csrf_exempt
def no_such_path(request: HttpRequest) -> HttpResponse:
    return problem_response(Refused(Refusal.NOT_FOUND, "There is no such path. Paths have no trailing slash."))
