"""Middleware that only the console needs. Whatever else `MIDDLEWARE` names sees the API's requests too."""

from typing import Any

from django.contrib.messages.middleware import MessageMiddleware
from django.http import HttpRequest
from django.middleware.common import CommonMiddleware

API_PREFIX = "/v1/"


class NotForTheApi:
    get_response: Any

    def __call__(self, request: HttpRequest) -> Any:
        if request.path_info.startswith(API_PREFIX):
            return self.get_response(request)
        return super().__call__(request)  # type: ignore[misc]


class ConsoleCommonMiddleware(NotForTheApi, CommonMiddleware):
    """The API answers a wrong host or a trailing slash with a problem, and not with a page or a redirect."""


class ConsoleMessageMiddleware(NotForTheApi, MessageMiddleware):
    pass
