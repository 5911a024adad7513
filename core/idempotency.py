"""A request acts once: its key commits with its effect, and a repeat gets the first outcome."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db import transaction

from core import clock
from core.ids import derived_id
from core.jobs import run_here
from core.locks import lock
from core.models import Request, Subledger
from core.refusals import Refusal, Refused
from core.unit import unit_of_work

# Longer than a provider call may take. It only runs out when the process that served the request died.
RUNNING_LEASE = timedelta(seconds=30)
REPLIES_KEPT = timedelta(days=90)


@dataclass
class Key:
    client_id: int | None  # None for staff.
    text: str
    fingerprint: int
    replayed: bool = False

    def request_id(self, subledger: int) -> UUID:
        return derived_id(subledger, "request", self.client_id, self.text)


def once(
    key: Key,
    subledger: Subledger,
    act: Callable[[UUID], object],
    present: Callable[[UUID], object],
    *,
    wait: bool = False,
    also_lock: Sequence[Subledger] = (),
) -> msgspec.Raw:
    """Runs `act` under the subledger's lock, unless the key has run before, and returns `present` as JSON.

    Both are given the request's ID, which a record made by the request takes as its own. With `wait`,
    the provider calls that `act` asks for are made before the reply, after the commit.
    """
    with run_here() if wait else nullcontext(), unit_of_work(durable=True):
        lock(subledger, *also_lock)
        request = Request.find(key.request_id(subledger.id))
        if request:
            _check_repeat(key, request)
        else:
            request = _first_run(key, subledger, act)
            if wait and not request.refusal:
                request.running_until = clock.now() + RUNNING_LEASE
            elif not request.refusal:
                request.reply = msgspec.json.encode(present(request.id)).decode()
            request.save(force_insert=True)
    if request.refusal:
        raise Refused(Refusal[request.refusal.upper()], request.reply or "")
    return msgspec.Raw(request.reply or _conclude(request, present(request.id)))


def _check_repeat(key: Key, request: Request) -> None:
    if (request.key, request.fingerprint) != (key.text, key.fingerprint):
        raise Refused(Refusal.IDEMPOTENCY_KEY_REUSED)
    if request.running_until and request.running_until > clock.now():
        raise Refused(Refusal.IDEMPOTENCY_KEY_IN_USE, retry_seconds=1)
    key.replayed = True


def _first_run(key: Key, subledger: Subledger, act: Callable[[UUID], object]) -> Request:
    request = Request(
        id=key.request_id(subledger.id),
        subledger=subledger.id,
        client_id=key.client_id,
        key=key.text,
        fingerprint=key.fingerprint,
    )
    try:
        with transaction.atomic():
            act(request.id)
    except Refused as refused:
        if refused.refusal.status in (400, 403):
            raise  # The caller may mend the request and use the key again.
        request.refusal, request.reply = refused.refusal.code, str(refused)
    return request


def _conclude(request: Request, reply: object) -> str:
    """Keeps the reply for repeats, unless the record is still processing and so has no outcome yet."""
    body = msgspec.json.encode(reply).decode()
    outcome = None if getattr(reply, "processing", False) else body
    stored = Request.within(request.subledger).filter(pk=request.id)
    if stored.filter(reply=None).update(reply=outcome, running_until=None):
        return body
    return stored.get().reply or body


def prune_replies(limit: int) -> int:
    """The key, its fingerprint and its refusal stay for good; a later repeat shows the record as it stands."""
    old = Request.objects.filter(reply__isnull=False, created_at__lt=clock.now() - REPLIES_KEPT)
    return Request.objects.filter(pk__in=list(old.values_list("pk", flat=True)[:limit])).update(reply=None)
