"""What a page is made of. `{% show value %}` renders any of these, a time, a record or plain text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst

from console.roles import has_role
from core.exports import Amount
from core.money import display

TONES = {
    "good": "succeeded captured paid credited delivered consumed applied won done approved matched resolved active on"
    " submitted imported arrived cleared",
    "bad": "needs_a_person failed declined blocked past_due lost charged_back open unknown frozen in_debt rejected"
    " disputed refused overdue missing late",
    "wait": "requires_action needs_cardholder pending refund_pending requested waiting unmatched inquiry paused parked",
    "info": "sending processing authorized scheduled queued in_progress started received in_transit",
}


class Badge(str):
    """A status. Its colour comes from `TONES`."""

    @property
    def tone(self) -> str:
        return next((tone for tone, statuses in TONES.items() if self in statuses.split()), "")


class Reference(str):
    """Ours or a provider's. One click selects it."""


class Figure(str):
    """A number that lines up with the others in its column."""


@dataclass(frozen=True)
class Link:
    """Shown as plain text to a user who may not see `model`."""

    text: object
    url: str
    model: type[Model] | None = None

    def __str__(self) -> str:
        return str(self.text)


class Button(NamedTuple):
    label: str
    url: str


@dataclass
class Table:
    """Rendered by `console/parts/table.html`. A cell that is a list shows its values side by side."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: object = ""

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each heading, and whether its column holds figures."""
        return [
            (heading, any(_is_figure(row[place]) for row in self.rows)) for place, heading in enumerate(self.header)
        ]


def _is_figure(cell: object) -> bool:
    return isinstance(cell.text if isinstance(cell, Link) else cell, Amount | Figure)


@dataclass
class Story:
    """The top of a record's page: where it stands, its main figures, and the rows that belong to it."""

    title: object = None  # The first column by default.
    sentence: str = ""
    status: str = ""  # The column `status` by default.
    figures: Mapping[str, object] = field(default_factory=dict)
    tables: Sequence[Table] = ()  # An empty one is left out.
    timeline: Sequence[object] = ()  # What staff did to the record by default.
    zone: tzinfo = UTC


def url_of(model: type[Model], pk: object = None) -> str:
    """A record's page, or with no `pk` the model's list."""
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
    return reverse(f"{name}_changelist") if pk is None else reverse(f"{name}_change", args=[quote(str(pk))])


def link(model: type[Model], pk: object, text: object = None) -> Link | None:
    """Needs no query."""
    return None if pk is None else Link(pk if text is None else text, url_of(model, pk), model)


def list_link(model: type[Model], text: object, **filters: object) -> Link:
    return Link(text, f"{url_of(model)}?{urlencode(filters)}", model)


def search_link(text: object, wanted: object) -> Link:
    return Link(text, reverse("admin:find", query={"q": str(wanted)}))


def may_view(user: Any, model: type[Model]) -> bool:
    return admin.site.is_registered(model) and has_role(user, admin.site.get_model_admin(model).roles)  # type: ignore[attr-defined]


def words(name: str) -> str:
    """`past_due` as "Past due"."""
    return capfirst(name.replace("_", " ").replace(".", " ")) or ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def moment(at: datetime, zone: tzinfo = UTC) -> str:
    local = at.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def span(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if count := seconds // size:
            return counted(count, unit)
    return counted(seconds, "second")


def html(value: object, user: Any, zone: tzinfo = UTC) -> str:
    match value:
        case None | "" | []:
            return format_html('<span class="q-faint">{}</span>', "—")
        case Amount(minor, currency):
            figure, _, unit = display(minor, currency).partition(" ")
            return format_html('<span class="q-money">{} <small>{}</small></span>', figure, unit)
        case Figure():
            return format_html('<span class="q-money">{}</span>', value)
        case Badge():
            return format_html('<span class="q-badge q-{}">{}</span>', value.tone, words(value))
        case Link(text, url, model) if model is None or may_view(user, model):
            return format_html('<a class="q-link" href="{}">{}</a>', url, html(text, user, zone))
        case Link(text):
            return html(text, user, zone)
        case Model():
            return html(Link(str(value), url_of(type(value), value.pk), type(value)), user)
        case datetime():
            return format_html('<time datetime="{0}" title="{0}">{1}</time>', value.isoformat(), moment(value, zone))
        case date():
            return f"{value.day} {value:%b %Y}"
        case bool():
            return "Yes" if value else "No"
        case UUID() | Reference():
            return format_html('<code class="q-code">{}</code>', value)
        case dict():
            return format_html('<pre class="q-code">{}</pre>', json.dumps(value, indent=2, ensure_ascii=False))
        case list():
            return format_html_join(" ", "{}", ([html(part, user, zone)] for part in value))
    return format_html("{}", value)


def by_currency(amounts: dict[str, int]) -> list[Amount]:
    return [Amount(amount, currency) for currency, amount in sorted(amounts.items())]
