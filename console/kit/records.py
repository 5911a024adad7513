"""The one admin class. It gives a model a list, a page and a CSV export, and nobody can edit or delete a row.

    @admin.register(Transfer)
    class TransferAdmin(RecordAdmin):
        title, section, icon = "Transfers", "Records", "swap_horiz"
        columns = ["amount", "payer", "payee", "created_at"]

A column is a field, or a method named `show_<column>` that returns anything in `display`. A list never counts
its table and makes the same queries however many rows it shows, so a column reads only its row and what is `related`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.admin import site
from django.contrib.admin.utils import unquote
from django.core.exceptions import BadRequest, FieldDoesNotExist, PermissionDenied, ValidationError
from django.db import DataError
from django.db.models import Model, OuterRef, Q, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import URLPattern, path, reverse
from django.utils.text import slugify
from unfold.admin import ModelAdmin

from console import search
from console.kit import action_page, actions, timeline
from console.kit.actions import Action
from console.kit.display import Badge, Button, Link, Reference, Story, Table, link, url_of, words
from console.kit.pages import PAGE_SIZE, render, require_role
from console.roles import BOOKKEEPERS, EVERYONE, Roles, has_role
from core import clock
from core.db.records import Record
from core.exports import Amount, csv_download
from core.ids import subledger_of
from core.models import Subledger
from core.money import CREDITS
from core.paging import every_row, page_of
from ops.watches import WATCHES, Watch


class Tab(NamedTuple):
    """A part of a list. An index has to serve it, and the field that orders it is never empty in it."""

    label: str
    where: Q | Callable[[], QuerySet[Any]] = Q()
    order: str = ""  # The admin's own `order` by default.

    @property
    def slug(self) -> str:
        return slugify(self.label)


class RecordAdmin(ModelAdmin):
    title: str
    section: str | None = None  # One of `pages.SECTIONS`. With none, only links lead here.
    icon = ""
    roles: Roles = EVERYONE
    columns: Sequence[str]  # The first links to the row's page. `belongs_to` names its subledger.
    facts: Sequence[str] = ()  # Shown on the row's page, after the columns.
    also_exported: Sequence[str] = ()
    headings: Mapping[str, str] = {}  # Where a column's name does not say it well.
    money_fields: Sequence[str] = ("amount",)
    currency_from = "currency"  # Such as `plan.currency`.
    related: Sequence[str] = ()  # Prefetched.
    order = "-created_at"  # Needs an index. The primary key breaks ties.
    tabs: Sequence[Tab] = (Tab("All"),)  # Each of the model's `WATCHES` is one more.
    filters: Sequence[str] = ()  # The look-ups that a link may put in the list's URL, such as `posted_at__gte`.
    record_actions: Sequence[type[Action]] = ()
    list_actions: Sequence[type[Action]] = ()

    def story(self, request: HttpRequest, row: Any) -> Story:
        """Override it to tell more than the row's facts."""
        return Story()

    def title_of(self, row: Any, story: Story) -> object:
        return story.title or self.cell(row, self.columns[0]) or str(row)

    def visible_to(self, request: HttpRequest) -> Q:
        return Q()

    def currency_of(self, row: Any) -> str:
        return attrgetter(self.currency_from)(row)

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return _buttons(request, self.list_actions, url_of(self.model))

    def record_buttons(self, request: HttpRequest, row: Any) -> list[Button]:
        offered = [kind for kind in self.record_actions if kind.offered(row)]
        return _buttons(request, offered, url_of(self.model, row.pk).removesuffix("change/"))

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return has_role(request.user, self.roles)

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_add_permission = has_delete_permission = has_change_permission

    def get_urls(self) -> list[URLPattern]:
        name, guarded = f"{self.opts.app_label}_{self.opts.model_name}", self.admin_site.admin_view
        return [
            path("", guarded(self.list_page), name=f"{name}_changelist"),
            path("add/", guarded(self.add_view), name=f"{name}_add"),
            path("do/<slug>/", guarded(self.action_page)),
            path("<object_id>/change/", guarded(self.record_page), name=f"{name}_change"),
            path("<object_id>/delete/", guarded(self.delete_view), name=f"{name}_delete"),
            path("<object_id>/do/<slug>/", guarded(self.action_page)),
        ]

    def cell(self, row: Any, name: str) -> object:
        if method := getattr(self, f"show_{name}", None):
            return method(row)
        try:
            field = self.opts.get_field(name)
        except FieldDoesNotExist:
            return getattr(row, name)
        value = getattr(row, field.attname)
        if value in (None, ""):
            return None
        if field.is_relation:
            unnamed = value if isinstance(value, str) else f"Open the {field.related_model._meta.verbose_name}"
            return link(field.related_model, value, str(getattr(row, name)) if name in self.related else unnamed)
        if name in self.money_fields:
            return Amount(int(value), self.currency_of(row))
        if name == "status":
            return Badge(value)
        if name.endswith("_reference"):
            return Reference(value)
        return words(value) if field.choices or name in ("kind", "failure_code") else value

    def show_belongs_to(self, row: Any) -> Link | None:
        kind, _, owner = (row.subledger_name or "").partition(":")
        url = reverse("admin:subledger", args=[row.subledger]) if kind in search.OWNERS else ""
        return Link("Payment" if kind == "payment" else owner, url) if url else None

    def heading(self, name: str) -> str:
        return {"id": "ID", **self.headings}.get(name) or words(name.removesuffix("_at").removesuffix("_code"))

    def with_related(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        if "belongs_to" in [*self.columns, *self.facts]:
            rows = rows.annotate(
                subledger_name=Subquery(Subledger.objects.filter(pk=OuterRef("subledger")).values("name"))
            )
        return rows.prefetch_related(*self.related)

    def table(self, rows: Iterable[Any], title: str = "", columns: Sequence[str] = ()) -> Table:
        first, *others = columns = columns or self.columns
        lines = []
        for row in rows:
            lead = self.cell(row, first)
            opener = link(self.model, row.pk, lead.text if isinstance(lead, Link) else lead or "Open")
            lines.append([opener, *(self.cell(row, name) for name in others)])
        return Table(title, [self.heading(name) for name in columns], lines)

    def all_tabs(self) -> list[Tab]:
        watches = [watch for watch in WATCHES if watch.model is self.model]
        return [*self.tabs, *(Tab(watch.title, partial(watch.rows, clock.now()), watch.since) for watch in watches)]

    def list_page(self, request: HttpRequest) -> HttpResponseBase:
        require_role(request, self.roles)
        if query := request.GET.get("q"):
            return HttpResponseRedirect(reverse("admin:find", query={"q": query}))
        tabs = self.all_tabs()
        tab = next((tab for tab in tabs if tab.slug == request.GET.get("tab")), tabs[0])
        chosen = {name: request.GET[name] for name in self.filters if request.GET.get(name)}
        order, after = tab.order or self.order, request.GET.getlist("after")
        try:
            rows = self.model._default_manager.filter(tab.where) if isinstance(tab.where, Q) else tab.where()
            rows = self.with_related(rows.filter(self.visible_to(request), **_with_zones(chosen)))
            if "export" in request.GET:
                return self.export(request, rows, order)
            found, following = page_of(rows, order, after, PAGE_SIZE)
        except (ValidationError, ValueError, DataError) as error:
            raise BadRequest("A filter or the position in this address is not valid.") from error
        here = "?" + urlencode({"tab": tab.slug, **chosen})
        buttons = self.list_buttons(request)
        if has_role(request.user, BOOKKEEPERS):
            buttons.append(Button("Export CSV", f"{here}&export=csv"))
        return render(
            request,
            "console/list.html",
            title=self.title,
            buttons=buttons,
            tabs=[(each.label, "?" + urlencode({"tab": each.slug, **chosen}), each is tab) for each in tabs],
            chosen={words(name.replace("__gte", " from").replace("__lt", " before")): chosen[name] for name in chosen},
            dates={name: chosen.get(name, "")[:10] for name in self.filters if name.endswith(("_at__gte", "_at__lt"))},
            kept={"tab": tab.slug, **chosen},
            table=self.table(found),
            first_page=after and here,
            next_page=following and f"{here}&{urlencode({'after': following}, doseq=True)}",
        )

    def export(self, request: HttpRequest, rows: QuerySet[Any], order: str) -> HttpResponseBase:
        require_role(request, BOOKKEEPERS)
        actions.log_export(request, self.title.lower())
        names = ["pk", *(name for name in self.columns if name not in ("id", "currency")), *self.also_exported]
        has_money = any(name in self.money_fields for name in names)

        def lines() -> Iterator[list[object]]:
            totals: dict[str, Counter[str]] = {}
            for row in every_row(rows, order):
                cells = {name: self.cell(row, name) for name in names}
                yield [*cells.values(), *[self.currency_of(row)] * has_money]
                for name, value in cells.items():
                    if isinstance(value, Amount):
                        totals.setdefault(value.currency, Counter())[name] += value.minor
            for currency, sums in sorted(totals.items()):
                yield ["Total", *(Amount(sums[name], currency) if name in sums else "" for name in names[1:]), currency]

        header = ["ID", *map(self.heading, names[1:]), *["Currency"] * has_money]
        return csv_download(f"{self.title.lower().replace(' ', '-')}.csv", header, lines())

    def load(self, request: HttpRequest, object_id: str) -> Any:
        require_role(request, self.roles)
        try:
            rows = self.model._default_manager.filter(self.visible_to(request), pk=unquote(object_id))
            if issubclass(self.model, Record):
                rows = rows.filter(subledger=subledger_of(UUID(object_id)))
            row = self.with_related(rows).first()
        except (ValidationError, ValueError, DataError):
            row = None
        if not row:
            raise Http404
        return row

    def record_page(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.load(request, object_id)
        if request.method == "POST":
            raise PermissionDenied
        story = self.story(request, row)
        facts = {self.heading(name): self.cell(row, name) for name in [*self.columns, *self.facts] if name != "status"}
        return render(
            request,
            "console/record.html",
            title=self.title,
            subtitle=str(row),
            list_url=url_of(self.model),
            story=story,
            heading=self.title_of(row, story),
            badge=Badge(story.status or (self.cell(row, "status") if "status" in self.columns else "")),
            own_tables=[table for table in story.tables if table.rows],
            timeline=story.timeline or timeline.of_staff(row),
            zone=story.zone,
            buttons=self.record_buttons(request, row),
            facts={name: value for name, value in facts.items() if value is not None and name not in story.figures},
        )

    def action_page(self, request: HttpRequest, slug: str, object_id: str = "") -> HttpResponse:
        require_role(request, self.roles)
        row = self.load(request, object_id) if object_id else None
        for kind in self.record_actions if row else self.list_actions:
            if kind.slug() == slug:
                about = link(self.model, row.pk, self.title_of(row, self.story(request, row))) if row else None
                return action_page.serve(request, kind, self.model, row, about)
        raise Http404


class CreditsAdmin(RecordAdmin):
    headings = {"belongs_to": "Player"}

    def currency_of(self, row: Any) -> str:
        return CREDITS


def _buttons(request: HttpRequest, kinds: Iterable[type[Action]], url: str) -> list[Button]:
    return [Button(kind.label, f"{url}do/{kind.slug()}/") for kind in kinds if has_role(request.user, kind.roles)]


def _with_zones(filters: dict[str, str]) -> dict[str, str]:
    """A bare date, given for a time, means that day's start in UTC."""
    return {
        name: f"{value}T00:00Z" if "_at__" in name and len(value) == len("2000-01-01") else value
        for name, value in filters.items()
    }


def watch_url(watch: Watch) -> str:
    return f"{url_of(watch.model)}?tab={slugify(watch.title)}"


def admin_of(model: type[Model]) -> RecordAdmin:
    return site.get_model_admin(model)  # type: ignore[return-value]
