"""One JSON object a line. A request's ID follows its work through Celery to the provider."""

import json
import logging
import random
import re
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from celery import Task, signals
from django.http import HttpRequest, HttpResponse

logger = logging.getLogger(__name__)

request_id = ContextVar("request_id", default="")
_CALLERS_ID = re.compile(r"[A-Za-z0-9_-]{8,64}")
# After its first line, a PostgreSQL error quotes the row or the statement, which can hold a card's token.
_QUOTED_DATA = re.compile(r"(\n|\\n)(DETAIL|CONTEXT|QUERY|LINE \d+):.*", re.DOTALL)


def without_data(error: object) -> str:
    return _QUOTED_DATA.sub("\n", str(error))


class JsonFormatter(logging.Formatter):
    """Pass `extra={"fields": {...}}` to add to a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "request_id": request_id.get(),
            "message": without_data(record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = "".join(map(without_data, traceback.format_exception(*record.exc_info)))
        return json.dumps(line, default=str)


def name_requests(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        given = request.META.get("HTTP_X_REQUEST_ID")
        token = request_id.set(given if given and _CALLERS_ID.fullmatch(given) else random.randbytes(16).hex())
        try:
            response = get_response(request)
            response["X-Request-ID"] = request_id.get()
            logger.info("%s %s answered %s", request.method, request.path, response.status_code)
            return response
        finally:
            request_id.reset(token)

    return middleware


@signals.before_task_publish.connect
def send_request_id(headers: dict[str, Any], **_: Any) -> None:
    headers["request_id"] = request_id.get()


@signals.task_prerun.connect
def take_request_id(task: Task, task_id: str, **_: Any) -> None:
    """Work that beat starts has no request, and goes by its task's ID."""
    request_id.set(task.request.get("request_id") or task_id)


@signals.setup_logging.connect
def keep_djangos_logging(**_: Any) -> None:
    """With no receiver here, Celery would set the handlers and the level itself."""
