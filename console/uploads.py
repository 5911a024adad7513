from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.api.middleware import API_PREFIX

LARGEST_UPLOAD_BYTES = 2**30


def limit_uploads(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Django sets no limit on files, and would write a stranger's to disk before any view could refuse it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith(API_PREFIX):  # It takes no files, and refuses a long body itself.
            return get_response(request)
        size = int(request.META.get("CONTENT_LENGTH") or 0)
        if size > LARGEST_UPLOAD_BYTES or (size > settings.DATA_UPLOAD_MAX_MEMORY_SIZE and not request.user.is_staff):
            return render(request, "console/too_large.html", status=413)
        return get_response(request)

    return middleware
