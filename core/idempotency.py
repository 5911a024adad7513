"""A request acts once: its key commits with its effect, and a repeat gets the first outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import UUID

import msgspec

from core import clock
from core.ids import derived_id
from core.jobs import run_here, wake_together
from core.locks import commit
from core.models import Keyed, Request, Subledger
from core.refusals import Refusal, Refused

# Longer than a provider call may take. It only runs out when the process that served the request died.
RUNNING_LEASE = timedelta(seconds=30)
REPLIES_KEPT = timedelta(days=90)
KEY_HOLDERS: dict[str, type[Keyed]] = {}  # By kind of subledger: a record there that holds its own key.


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
    act: Callable[[UUID], object],
    present: Callable[[UUID], object],
    *,
    wait: bool = False,
    linger: Callable[[UUID], None] | None = None,
    also_lock: Sequence[Subledger] = (),
    also_about: Sequence[object] = (),
) -> msgspec.Raw:
    """Runs `act` under the subledger's lock, unless the key has run before, and returns `present` as JSON.

    Both are given the request's ID, which a record made by the request takes as its own. With `wait`,
    the provider calls that `act` asks for are made before the reply, after the commit, and then
    `linger` may wait a little for an outcome that comes by another way.
    """
    request_id = key.request_id(subledger.id)

    def run(request: Request) -> None:
        act(request_id)
        if wait:
            request.running_until = clock.now() + RUNNING_LEASE
        else:
            request.reply = msgspec.json.encode(present(request_id)).decode()

    def unless_known(run: Callable[[Request], None]) -> tuple[Request, bool]:
        step = partial(_unless_known, key, subledger, request_id, run)
        return commit(step, subledger, *also_lock, about=[request_id, *also_about])

    with run_here() if wait else wake_together():  # Either way a slow Redis holds up no shared transaction's thread.
        try:
            request, is_repeat = unless_known(run)
        except Refused as refused:  # All that it wrote is rolled back, so the refusal is stored on its own.
            if refused.refusal.status in (400, 403) or refused.refusal is Refusal.IDEMPOTENCY_KEY_REUSED:
                raise  # The caller may mend the request and send it again.
            request, is_repeat = unless_known(partial(_refuse, refused))
    if is_repeat:
        _check_repeat(key, request)
    if request.refusal:
        raise Refused(Refusal[request.refusal.upper()], request.reply or "")
    if linger and not is_repeat:
        linger(request_id)
    return msgspec.Raw(request.reply or commit(partial(_conclude, request_id, present), subledger, about=[request_id]))


def _unless_known(
    key: Key, subledger: Subledger, request_id: UUID, run: Callable[[Request], None]
) -> tuple[Request, bool]:
    if known := Request.find(request_id):
        return known, True
    if (holder := KEY_HOLDERS.get(subledger.name.partition(":")[0])) and holder.find(request_id):
        raise Refused(Refusal.IDEMPOTENCY_KEY_REUSED)
    request = Request(
        id=request_id,
        subledger=subledger.id,
        client_id=key.client_id,
        key=key.text,
        fingerprint=key.fingerprint,
    )
    run(request)
    request.save()
    return request, False


def _refuse(refused: Refused, request: Request) -> None:
    request.refusal, request.reply = refused.refusal.code, str(refused)


def _check_repeat(key: Key, request: Request) -> None:
    if (request.key, request.fingerprint) != (key.text, key.fingerprint):
        raise Refused(Refusal.IDEMPOTENCY_KEY_REUSED)
    if request.running_until and request.running_until > clock.now():
        raise Refused(Refusal.IDEMPOTENCY_KEY_IN_USE, retry_seconds=1)
    key.replayed = True


def _conclude(request_id: UUID, present: Callable[[UUID], object]) -> str:
    """Keeps the reply for repeats, unless the record is still processing and so has no outcome yet."""
    request = Request.load(request_id)
    if request.reply:
        return request.reply
    reply = present(request_id)
    body = msgspec.json.encode(reply).decode()
    request.reply, request.running_until = None if getattr(reply, "processing", False) else body, None
    request.save()
    return body


def prune_replies(limit: int) -> int:
    """The key, its fingerprint and its refusal stay for good; a later repeat shows the record as it stands."""
    old = Request.objects.filter(reply__isnull=False, created_at__lt=clock.now() - REPLIES_KEPT)
    return Request.objects.filter(pk__in=list(old.values_list("pk", flat=True)[:limit])).update(reply=None)
