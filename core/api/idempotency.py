"""A request acts once: its key commits with its effect, and a repeat gets the first outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import UUID

import msgspec

from core import clock
from core.db.group_commit import group_commit
from core.db.transaction import Transaction
from core.ids import derived_id
from core.jobs import enqueue_together, run_here
from core.models import Request, Subledger
from core.refusals import Refusal, Refused, reasons_by_code

# Longer than a provider call may take. It only runs out when the process that served the request died.
RUNNING_LEASE = timedelta(seconds=30)
REPLIES_KEPT = timedelta(days=90)
NOT_STORED = (400, 403, 429, 503)  # The caller may mend the request, or wait, and send it again.

Act = Callable[[Transaction, UUID], object]


@dataclass
class Key:
    client_id: int
    text: str
    fingerprint: int
    scope: str = ""  # Sets a key apart from an equal one in the same subledger.
    replayed: bool = False

    def request_id(self, subledger: int) -> UUID:
        return derived_id(subledger, "request", self.scope, self.client_id, self.text)


def once(
    key: Key,
    subledger: Subledger,
    act: Act,
    present: Act,
    *,
    wait: bool = False,
    linger: Callable[[UUID], None] | None = None,
    also_lock: Sequence[Subledger] = (),
    also_prefetch: Sequence[object] = (),
) -> msgspec.Raw:
    """Runs `act` under the subledger's lock, unless the key has run before, and returns `present` as JSON.

    Both are given the request's ID, which a record made by the request takes as its own. With `wait`,
    the provider calls that `act` asks for are made before the reply, after the commit, and then
    `linger` may wait a little for an outcome that comes by another way.
    """
    request_id = key.request_id(subledger.id)

    def unless_known(tx: Transaction) -> tuple[Request, bool]:
        if known := tx.find(Request, request_id):
            return known, True
        request = Request(
            id=request_id, subledger=subledger.id, client_id=key.client_id, key=key.text, fingerprint=key.fingerprint
        )
        try:
            act(tx, request_id)
            if wait:
                request.running_until = clock.now() + RUNNING_LEASE
            else:
                request.reply = msgspec.json.encode(present(tx, request_id)).decode()
        except Refused as refused:
            if refused.refusal.status in NOT_STORED or refused.refusal is Refusal.IDEMPOTENCY_KEY_REUSED:
                raise
            tx.roll_back()
            request.refusal, request.reply = refused.refusal.code, str(refused)
        tx.save(request)
        return request, False

    with run_here() if wait else enqueue_together():  # Either way a slow Redis holds up no shared transaction's thread.
        request, is_repeat = group_commit(
            unless_known, subledger, *also_lock, prefetch_ids=[request_id, *also_prefetch]
        )
    if is_repeat:
        _check_repeat(key, request)
    if request.refusal:
        raise Refused(reasons_by_code()[request.refusal], request.reply or "")
    if linger and not is_repeat:
        linger(request_id)
    conclude = partial(_conclude, request_id=request_id, present=present)
    return msgspec.Raw(request.reply or group_commit(conclude, subledger, prefetch_ids=[request_id]))


def _check_repeat(key: Key, request: Request) -> None:
    if (request.key, request.fingerprint) != (key.text, key.fingerprint):
        raise Refused(Refusal.IDEMPOTENCY_KEY_REUSED)
    if request.running_until and request.running_until > clock.now():
        raise Refused(Refusal.IDEMPOTENCY_KEY_IN_USE, retry_seconds=1)
    key.replayed = True


def _conclude(tx: Transaction, request_id: UUID, present: Act) -> str:
    """Keeps the reply for repeats, unless the record is still processing and so has no outcome yet."""
    request = tx.get(Request, request_id)
    if request.reply:
        return request.reply
    reply = present(tx, request_id)
    body = msgspec.json.encode(reply).decode()
    request.reply, request.running_until = None if getattr(reply, "processing", False) else body, None
    tx.save(request)
    return body


def prune_replies(limit: int) -> int:
    """The key, its fingerprint and its refusal stay for good; a later repeat shows the record as it stands."""
    old = Request.objects.filter(reply__isnull=False, created_at__lt=clock.now() - REPLIES_KEPT)
    return Request.objects.filter(pk__in=list(old.values_list("pk", flat=True)[:limit])).update(reply=None)
