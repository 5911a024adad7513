"""One timeline for any record: providers' replies, postings, events and what staff did, newest first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any
from uuid import UUID

from django.db.models import Model, Q, QuerySet
from django.utils.text import capfirst

from console.kit import wording
from console.kit.display import Badge, Reference, link, may_view, words
from console.models import StaffAction
from core.exports import Amount
from core.models import Event
from ledger.models import Entry
from payments.models import Operation, Payment, Step

SHOWN = 100  # Of each source, so that a busy wallet's postings cannot push a note out.
STEPS = {
    "payment.requires_action": "Waiting for the cardholder to confirm",
    "payment.settled": "Settled to the merchant",
    "payment.blocked": "Blocked by a risk rule",
    "dispute.open": "Dispute opened",
    "unknown": "No answer from the provider",
    "turned_away": "Turned away by the provider",
}


@dataclass(frozen=True)
class Item:
    at: datetime
    source: str
    title: object
    detail: object = ""
    tone: str = ""

    @property
    def is_background(self) -> bool:
        """A run of these folds into one line."""
        return self.source in ("posting", "event")


def of_staff(target: Model) -> list[Item]:
    return list(_staff_actions(StaffAction.on(target)))


def of_case(
    user: Any,
    subledger: int,
    subjects: Sequence[Payment | Operation],
    *,
    only: Sequence[UUID] = (),
    more: Iterable[Item] = (),
) -> list[Item]:
    """A whole subledger's story, or `only` some of its records'. `subjects` are its payments or payouts."""
    entries, staff = Entry.within(subledger), StaffAction.objects.filter(subledger=subledger)
    events = Event.within(subledger).exclude(type="spend.created")
    if only:
        ids = [str(record_id) for record_id in only]
        entries, events = entries.filter(cause__in=only), events.filter(data__id__in=ids)
        staff = staff.filter(Q(target_id__in=ids) | Q(decides__target_id__in=ids) | Q(pk__in=only))
    items = [*_staff_actions(staff), *_steps(subledger, subjects), *more, *_events(events)]
    if may_view(user, Entry):
        items += _postings(entries)
    return sorted(items, key=lambda item: item.at, reverse=True)


def _staff_actions(lines: QuerySet[StaffAction]) -> Iterator[Item]:
    for line in lines.select_related("user").order_by("-created_at")[:SHOWN]:
        asked = "Asked for approval: " * (line.status == StaffAction.Status.REQUESTED)
        title = link(StaffAction, line.pk, f"{asked}{line.action}, by {line.user or 'the command line'}")
        yield Item(line.created_at, "staff", title, f"{line.effect} “{line.reason}”" if line.reason else line.effect)


def _steps(subledger: int, subjects: Sequence[Payment | Operation]) -> Iterator[Item]:
    by_id = {subject.id: subject for subject in subjects}
    for step in Step.within(subledger).filter(subject__in=by_id).order_by("-id")[:SHOWN]:
        subject, outcome = by_id[step.subject], step.type.rpartition(".")[2]
        title = link(type(subject), subject.id, STEPS.get(step.type) or STEPS.get(outcome) or words(step.type))
        is_decline = outcome in ("declined", "blocked") and subject.failure_code
        said = capfirst(wording.decline(subject.failure_code)) if is_decline else step.detail
        detail = [part for part in (said, Reference(step.provider_reference)) if part]
        amount = [Amount(step.amount, subject.currency)] if step.amount else []
        yield Item(step.created_at, "provider", [title, *amount], detail, Badge(outcome).tone)


def _postings(entries: QuerySet[Entry]) -> Iterator[Item]:
    read = list(entries.order_by("-id")[: 4 * SHOWN])
    postings = [list(legs) for _, legs in groupby(read, lambda entry: entry.posting)]
    for legs in postings[:SHOWN]:
        debits, credits = (" and ".join(leg.account for leg in legs if leg.amount * side > 0) for side in (-1, 1))
        title = link(Entry, legs[0].pk, words(f"posted {legs[0].kind}: {debits} → {credits}"))
        moved = Amount(sum(leg.amount for leg in legs if leg.amount > 0), legs[0].currency)
        yield Item(legs[0].posted_at, "posting", [title, moved])


def _events(events: QuerySet[Event]) -> Iterator[Item]:
    for event in events.defer("data").order_by("-id")[:SHOWN]:
        yield Item(event.created_at, "event", ["Event", link(Event, event.pk, event.type)])
