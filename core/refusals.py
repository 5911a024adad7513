"""Every reason to say no, with one stable code for the API, the console and the tests."""

from enum import Enum


class Refusal(Enum):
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

    NO_AUTHORIZATION = 409, "The payment has no authorization to act on."
    MANAGED_PAYMENT = 409, "The payment belongs to a plan or a purchase, and changes only through it."
    PAYMENT_PROCESSING = 409, "The provider has not given its answer yet."
    PAYMENT_DISPUTED = 409, "The payment has an open dispute."
    EXCEEDS_HOLD = 409, "The amount is more than what remains of the hold."
    EXCEEDS_CAPTURED = 409, "The amount is more than what was captured and has not gone back."
    FINAL_CAPTURE_REQUIRED = 422, "The provider allows this payment one capture, so it must be final."
    INCREMENT_UNAVAILABLE = 422, "The provider does not allow this hold to grow."
    BLOCKED = 422, "A risk rule forbids this."
    INSUFFICIENT_FUNDS = 409, "The merchant's available funds do not cover the amount."
    NO_PAYOUT_ACCOUNT = 422, "The merchant has no payout account."
    ALREADY_RESOLVED = 409, "This has its outcome already."

    PLAN_EXISTS = 409, "The booking already has a live plan."
    PLAN_ENDED = 409, "The plan is cancelled or was declined."
    STALE_VERSION = 409, "The record has changed since that version."

    INSUFFICIENT_CREDITS = 409, "The wallet does not hold enough credits."
    PRICE_CHANGED = 409, "The item has another price."
    WALLET_BLOCKED = 409, "The wallet is frozen or in debt."
    ALREADY_REFUNDED = 409, "The spend is refunded."
    ALREADY_DELIVERED = 409, "The item is delivered."
    ITEM_CONSUMED = 409, "The item is consumed."
    NOTHING_TO_REFUND = 409, "Nothing is left to refund."
    REFUND_CHANGED = 409, "The refund is no longer the amount that was expected."

    PERIOD_CLOSED = 409, "The month is closed already."
    PERIOD_OPEN = 409, "The month is not closed."
    BOOKS_BUSY = 409, "A long transaction is using the books."
    ACCOUNT_UNMAPPED = 409, "An account has no code in the accounting system."
    ALREADY_REVERSED = 409, "The adjustment is reversed already, or is itself a reversal."
    EXCEEDS_DEBT = 409, "The amount is more than the debt."

    def __init__(self, status: int, title: str) -> None:
        self.status = status
        self.title = title

    @property
    def code(self) -> str:
        return self.name.lower()


class Refused(Exception):
    """Raised rather than returned, so that it rolls back whatever the refused request had written."""

    def __init__(self, refusal: Refusal, detail: str = "", *, field: str = "", retry_seconds: int = 0) -> None:
        super().__init__(detail or refusal.title)
        self.refusal = refusal
        self.field = field
        self.retry_seconds = retry_seconds


class Invalid(Refused):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(Refusal.INVALID, f"{field}: {problem}", field=field)
