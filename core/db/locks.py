"""Subledger locks. Whoever waits for one takes them in ascending order, and nobody waits without a limit."""

import time
from collections.abc import Iterable, Iterator
from itertools import cycle
from operator import attrgetter

from django.db import connection
from psycopg.errors import DeadlockDetected, LockNotAvailable

from core.db.tables import as_array
from core.models import Subledger
from core.refusals import Refusal, Refused

LOCK_WAIT_SECONDS = 5.0  # In all. After this a request is answered with a 503.
SHARED_WAIT_SECONDS = 0.1  # For one try in a shared commit, whose other steps wait too.


class NotHeld(Exception):
    """The transaction was asked to read or write a subledger that it has not locked."""


class LockBusy(Refused):
    """Another transaction holds a lock that the work needs. Nothing was done, so it can be tried again."""

    def __init__(self, *subledgers: Subledger) -> None:
        detail = "Other work is using this record. Repeat the request with the same key."
        super().__init__(Refusal.UNAVAILABLE, detail, retry_seconds=1)
        self.subledgers = subledgers


def is_lock_conflict(error: BaseException) -> bool:
    return isinstance(error.__cause__, LockNotAvailable | DeadlockDetected)


def limit_waits(seconds: float) -> str:
    """SQL that limits each later wait of the transaction, for any kind of lock, on Citus's workers too.

    Citus passes a `SET` on by sending the whole text that it came in, and inside `DO` that is the one statement. It
    must pass on no other: a limit on idle time would end a worker's session while the coordinator is still busy.
    """
    return f"""DO $$ BEGIN
        SET LOCAL citus.propagate_set_commands = 'local';
        SET LOCAL lock_timeout = {int(seconds * 1000)};
        SET LOCAL citus.propagate_set_commands = 'none';
    END $$;"""


def take(subledgers: Iterable[Subledger], *, wait: bool, limit_seconds: float = 0) -> set[int]:
    """Returns the ones that it got, which without `wait` are the free ones. A subledger is opened on its first use.

    A transaction's first call gives `limit_seconds`, which then holds until it ends.
    """
    # Where one is given both with and without its name, the name sorts last and is kept.
    names = {subledger.id: subledger.name or None for subledger in sorted(subledgers, key=attrgetter("name"))}
    wanted = sorted(names)
    limit = limit_waits(limit_seconds) if limit_seconds else ""
    with connection.cursor() as cursor:
        cursor.execute(
            limit + "SELECT id, core_lock(id, name, %s) FROM unnest(%s::bigint[], %s::text[]) AS wanted (id, name)",
            [wait, as_array(wanted), [names[subledger] for subledger in wanted]],
        )
        if limit:
            cursor.nextset()
        return {subledger for subledger, is_locked in cursor.fetchall() if is_locked}


def lock_attempts() -> Iterator[bool]:
    """Whether each attempt may wait, until the time is up.

    Most work finds its locks free. What does not waits apart, so that it delays nobody else, and only briefly, so that
    work behind a lock that is soon free is not stuck in one commit with work behind a lock that is not.
    """
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    for wait in cycle([False, True]):
        yield wait
        if time.monotonic() >= deadline:
            return
