"""Reasons to say no, each with one stable code for the API, the console and the tests."""

from enum import Enum


class Reason(Enum):
    """Each app's `refusals.py` has a subclass. A member's name is its code, which clients and stored keys rely on."""

    def __init__(self, status: int, title: str) -> None:
        self.status = status
        self.title = title

    @property
    def code(self) -> str:
        return self.name.lower()


class Refusal(Reason):
    INVALID = 400, "The request is not valid."
    IDEMPOTENCY_KEY_MISSING = 400, "This request needs an Idempotency-Key header."
    UNAUTHENTICATED = 401, "Send a valid API key as `Authorization: Bearer KEY`."
    BAD_SIGNATURE = 401, "The webhook's signature does not match."
    FORBIDDEN = 403, "This client may not do that."
    NOT_FOUND = 404, "There is no such record."
    METHOD_NOT_ALLOWED = 405, "This path does not take that method."
    IDEMPOTENCY_KEY_IN_USE = 409, "The first request with this key is still running."
    ALREADY_EXISTS = 409, "This ID is taken by a record with other details."
    TOO_LARGE = 413, "The request body is over the limit of 1 MiB."
    IDEMPOTENCY_KEY_REUSED = 422, "This key was used for another request."
    RATE_LIMITED = 429, "Too many requests."
    INTERNAL_ERROR = 500, "Something failed on our side. Repeat the request with the same key."
    UNAVAILABLE = 503, "The database is out of reach. Repeat the request with the same key."
    BLOCKED = 422, "A risk rule forbids this."
    ALREADY_RESOLVED = 409, "This has its outcome already."
    STALE_VERSION = 409, "The record has changed since that version."


def reasons_by_code() -> dict[str, Reason]:
    return {reason.code: reason for kind in Reason.__subclasses__() for reason in kind}


class Refused(Exception):
    """Raised rather than returned, so that it rolls back whatever the refused request had written."""

    def __init__(self, refusal: Reason, detail: str = "", *, field: str = "", retry_seconds: int = 0) -> None:
        super().__init__(detail or refusal.title)
        self.refusal = refusal
        self.field = field
        self.retry_seconds = retry_seconds


class Invalid(Refused):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(Refusal.INVALID, f"{field}: {problem}", field=field)
