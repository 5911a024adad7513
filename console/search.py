"""Finds records by whatever a caller reads out. Every look-up uses an index."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import Model, QuerySet

from console.models import StaffAction
from core.db.records import Record, folds_like
from core.ids import id_range, parse_id, subledger_of
from core.models import Event, Request, Subledger
from payments.models import Dispute, Merchant, Operation, Payment
from schedules.models import Change, Charge, Plan
from wallets.models import CardRefund, Lot, Pack, Purchase, Spend, Wallet

OWNERS = ("booking", "player", "merchant", "payment")
LONGEST = 1000
MOST_HITS = 50


def find(text: str) -> list[Model]:
    text = text.strip()
    if not text or len(text) > LONGEST or "\0" in text:
        return []
    # A name may hold spaces of its own, so the text is tried as given before it is closed up.
    for spelling in dict.fromkeys([text, " ".join(text.split()), "".join(text.split())]):
        if hits := [*_by_id(parse_id(spelling)), *_by_name(spelling)]:
            return list(dict.fromkeys(map(_case_of, hits)))
    return []


def _matching(rows: QuerySet[Any], field: str, text: str) -> list[Any]:
    return list(rows.filter(folds_like(field, text), **{f"{field}__iexact": text})[:MOST_HITS])


def _by_name(text: str) -> Iterator[Model]:
    plans = sorted(_matching(Plan.objects.all(), "booking", text), key=lambda plan: plan.number)
    named = [
        *{plan.booking: plan for plan in plans}.values(),  # A booking's page links to its earlier plans.
        *_matching(Wallet.objects.all(), "player", text),
        *_matching(Merchant.objects.all(), "id", text),
        *_matching(Merchant.objects.all(), "name", text),
        *_matching(Payment.objects.filter(product="card"), "reference", text),
        *_matching(Payment.objects.all(), "charge_reference", text),
        *_matching(Purchase.objects.exclude(reference=""), "reference", text),
        *_matching(Operation.objects.all(), "provider_reference", text),
        *_matching(Dispute.objects.all(), "provider_reference", text),
        *Pack.objects.filter(pk__in=[text, text.lower()]),
    ]
    if text.lower().startswith("evt_") and text[4:].isdecimal():
        named += Event.objects.filter(pk=text[4:])
    yield from named
    requests = [*_matching(Request.objects.all(), "key", text), *_matching(Spend.objects.all(), "key", text)]
    # A client that uses a booking's or an order's name as its key means that booking or order.
    known = {getattr(hit, "subledger", None) for hit in named}
    requests = [request for request in requests if request.subledger not in known]
    yield from _by_id(requests[0].id) if len(requests) == 1 else requests


def _by_id(record_id: UUID | None) -> list[Model]:
    """The record with this ID, or else the request or the staff action that has it."""
    if not record_id:
        return []
    kinds = [model for model in apps.get_models() if issubclass(model, Record) and model is not Request]
    found = next(filter(None, (model.with_id(record_id).first() for model in kinds)), None)
    if not found and Lot.within(subledger_of(record_id)).filter(origin=record_id).exists():
        found = Wallet.within(subledger_of(record_id)).get()
    other = found or Request.with_id(record_id).first() or StaffAction.objects.filter(pk=record_id).first()
    return [other] if other else []


def _case_of(hit: Model) -> Model:
    """The page that tells a record's whole story."""
    match hit:
        case Operation() | Dispute() if hit.payment_id:
            return Payment.with_id(hit.payment_id).get()
        case Charge() | Change():
            return Plan.with_id(hit.plan_id).get()
        case CardRefund():
            return hit.purchase
    return hit


def owner_of(subledger: Subledger) -> Model | None:
    kind, _, name = subledger.name.partition(":")
    match kind:
        case "booking":
            return Plan.within(subledger.id).order_by("number").last()
        case "player":
            return Wallet.within(subledger.id).first()
        case "merchant":
            return Merchant.objects.filter(pk=name).first()
    return Payment.objects.filter(pk__range=id_range(subledger.id), subledger=subledger.id).first()
