import re

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect

from console import search
from console.kit.display import may_view, url_of
from console.kit.pages import page, render
from console.kit.records import admin_of
from core.models import Subledger


@page("find/")
def find(request: HttpRequest) -> HttpResponse:
    query = request.GET.get("q", "").strip()
    hits = [hit for hit in search.find(query) if may_view(request.user, type(hit))]
    if len(hits) == 1:
        return HttpResponseRedirect(url_of(type(hits[0]), hits[0].pk))
    tables = []
    for model in dict.fromkeys(map(type, hits)):
        listed = admin_of(model)
        rows = listed.model._default_manager.filter(
            listed.visible_to(request), pk__in=[hit.pk for hit in hits if type(hit) is model]
        )
        tables.append(listed.table(list(listed.with_related(rows).order_by(listed.order)), listed.title))
    return render(request, "console/find.html", title="Search", query=query[: search.LONGEST], tables=tables)


@page("subledger/<number>/")
def subledger(request: HttpRequest, number: str) -> HttpResponse:
    """Opens the booking, wallet, merchant or lone payment that a subledger is for."""
    known = Subledger.objects.filter(pk=number).first() if re.fullmatch(r"-?[0-9]{1,19}", number) else None
    if owner := known and search.owner_of(known):
        return HttpResponseRedirect(url_of(type(owner), owner.pk))
    raise Http404
