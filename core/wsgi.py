"""Django's handler. It mends two kinds of request that Django would misread, and holds no connection for a reader."""

from collections.abc import Iterable
from io import BytesIO
from threading import get_ident
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections

from core.api.middleware import API_PREFIX
from core.downloads import request_threads


class Application(WSGIHandler):
    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:  # type: ignore[override]
        if ";" in environ.get("CONTENT_TYPE", ""):
            # Django decodes by any codec that a parameter names, such as rot13. Everything here is UTF-8.
            media_type, *parameters = environ["CONTENT_TYPE"].split(";")
            boundary = [parameter for parameter in parameters if parameter.lstrip().startswith("boundary=")]
            environ["CONTENT_TYPE"] = ";".join([media_type, *boundary])
        is_chunked = environ["REQUEST_METHOD"] != "GET" and not environ.get("CONTENT_LENGTH")
        if is_chunked and environ["PATH_INFO"].startswith(API_PREFIX):
            # Django takes a body of no stated length to be empty. One byte too many makes it refuse a long one.
            body = environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
            environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(len(body)), BytesIO(body)
        request_threads.add(get_ident())  # Exports give way to it.
        try:
            response: Any = super().__call__(environ, start_response)
        finally:
            request_threads.discard(get_ident())
        if getattr(response, "streaming", True):
            close_old_connections()  # The request ends only once its reader has had everything, which may be never.
            return response
        response.close()
        return [response.content]  # The server sends a list in one step, and anything else piece by piece.
