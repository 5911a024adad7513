from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from unfold.sites import UnfoldAdminSite

from console import sessions
from console.kit.pages import PAGES
from core.downloads import TooManyDownloads


class ConsoleSite(UnfoldAdminSite):
    login_template = "console/login.html"

    def has_permission(self, request: Any) -> bool:
        return super().has_permission(request) and (not settings.STAFF_SECOND_FACTOR or request.user.is_verified())

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @wraps(view)
        def unless_busy(request: HttpRequest, *arguments: Any, **named: Any) -> Any:
            try:
                return view(request, *arguments, **named)
            except TooManyDownloads as busy:
                response = render(request, "console/exports_busy.html", status=503)
                response["Retry-After"] = busy.retry_seconds
                return response

        return sessions.ending_void_sessions(super().admin_view(unless_busy, cacheable))

    def password_change(self, request: Any, extra_context: Any = None) -> HttpResponse:
        response = super().password_change(request, extra_context)
        sessions.note_login(request, request.user)  # As in Django, the session that changes the password goes on.
        return response

    def extra_urls(self) -> list[URLPattern]:
        return [path(page.route, self.admin_view(page.serve), name=page.view.__name__) for page in PAGES]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []  # The navigation is by task, not by app.

    def app_index(self, request: HttpRequest, app_label: str, extra_context: object = None) -> HttpResponse:
        return HttpResponseRedirect(reverse("admin:index"))
