"""Pages that are not a model's list or record, and the navigation to all of them.

    @page("reports/trial-balance/", "Trial balance", section="Finance", icon="balance", roles=BOOKKEEPERS)
    def trial_balance(request):
        return render(request, "console/trial_balance.html", title="Trial balance", table=Table(...))

Its template extends `console/page.html` and fills the block `page`. Its URL's name is `admin:trial_balance`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.core import signing
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import reverse

from console.kit.display import url_of
from console.roles import EVERYONE, Roles, has_role

PAGE_SIZE = 100
View = Callable[..., HttpResponseBase]
# The first has no heading and is always open. The others fold away.
SECTIONS = ("", "Finance", "Operations", "Records", "Settings")


@dataclass(frozen=True)
class Page:
    route: str
    title: str
    section: str | None
    icon: str
    roles: Roles
    view: View

    def serve(self, request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        require_role(request, self.roles)
        return self.view(request, **arguments)


PAGES: list[Page] = []


def page(
    route: str, title: str = "", *, section: str | None = None, icon: str = "", roles: Roles = EVERYONE
) -> Callable[[View], View]:
    """With no `section` the page is not in the navigation. Icons are Material Symbols."""

    def register(view: View) -> View:
        PAGES.append(Page(route, title, section, icon, roles, view))
        return view

    return register


def require_role(request: HttpRequest, roles: Roles) -> None:
    if not has_role(request.user, roles):
        raise PermissionDenied


def render(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, admin.site.each_context(request) | context, status=status)


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    lists: Any = admin.site._registry.items()
    places = [(listed, url_of(model)) for model, listed in lists]
    places += [(own, reverse(f"admin:{own.view.__name__}")) for own in PAGES if own.section is not None]
    home = reverse("admin:index")
    items: dict[str, list[dict[str, Any]]] = {section: [] for section in SECTIONS}
    items[""].append({"title": "Home", "icon": "home", "link": home, "active": request.path == home})
    for place, url in places:
        if place.section is not None and has_role(request.user, place.roles):
            item = {"title": place.title, "icon": place.icon, "link": url, "active": request.path.startswith(url)}
            items[place.section].append(item)
    return [{"title": section, "items": items[section], "collapsible": bool(section)} for section in SECTIONS]


def signed_position(cursor: str | None, salt: str) -> Any:
    """A position that holds a running balance is signed, so that no address can make a page show a false one."""
    try:
        return signing.loads(cursor, salt=salt) if cursor else None
    except signing.BadSignature as error:
        raise BadRequest("The position in this address is not valid.") from error
