"""One timeline for any record: providers' replies, postings, events and what staff did, newest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Model, QuerySet

from console.display import link
from console.models import StaffAction

SHOWN = 100


@dataclass(frozen=True)
class Item:
    at: datetime
    source: str  # One of provider, staff, ledger and event.
    title: object
    detail: object = ""
    tone: str = ""


def of_staff(target: Model) -> list[Item]:
    return list(_staff_actions(StaffAction.on(target)))


def _staff_actions(lines: QuerySet[StaffAction]) -> Iterator[Item]:
    for line in lines.select_related("user").order_by("-created_at")[:SHOWN]:
        asked = "Asked for approval: " * (line.status == StaffAction.Status.REQUESTED)
        title = link(StaffAction, line.pk, f"{asked}{line.action}, by {line.user or 'the command line'}")
        yield Item(line.created_at, "staff", title, f"{line.effect} “{line.reason}”" if line.reason else line.effect)
