"""Puts the product's threads, clock, commits, messages and provider calls under the dice.

All of it is patched in from outside, so the product has no switch for it.
"""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from celery import Task
from django.db import OperationalError, connections

from core import ids
from core.api import clients
from core.db import merging
from payments.operations import claims, runner
from payments.providers.base import Outcome
from sandbox.clock import MovableClock
from sandbox.simulator import books
from sandbox.simulator.outbox import Outbox
from sandbox.simulator.records import Webhook
from sandbox.trials.fibers import Crash, Scheduler, current

LONGEST_FREEZE = timedelta(minutes=5)  # Past every lease, and within the runner's margin on a key's life.


class WakeUp(NamedTuple):
    """A Celery message."""

    task: Task
    arguments: tuple[Any, ...]


class Hook(NamedTuple):
    provider: str
    body: str
    headers: dict[str, str]


class Hazards(logging.Handler):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(logging.ERROR)
        self.scheduler = scheduler
        self.rate = 0.0  # The chance of each kind of mishap at each point where it can happen.
        self.injected: Counter[str] = Counter()
        self.findings: list[str] = []
        self.in_transit: list[WakeUp | Hook] = []
        self._database = connections["default"]  # Fibers share it, since none pauses inside a transaction.
        self._calls_in_flight: list[tuple[object, datetime]] = []

    def strikes(self, mishap: str, times_as_likely: float = 1) -> bool:
        struck = self.scheduler.dice.random() < self.rate * times_as_likely
        self.injected[mishap] += struck
        return struck

    @contextmanager
    def installed(self) -> Iterator[None]:
        database, dice = self._database, self.scheduler.dice
        random.seed(dice.random())  # The runner's jitter.
        identifiers = random.Random(dice.random())
        secrets = SimpleNamespace(token_hex=lambda size=32: identifiers.randbytes(size).hex())
        with ExitStack() as stack:
            for owner, name, wrapper in [
                (ThreadPoolExecutor, "submit", self._submit),
                (Future, "result", self._result),
                (database, "set_autocommit", self._begin),
                (database, "commit", self._commit),
                (runner, "ask_provider", self._ask_provider),
            ]:
                stack.enter_context(patch.object(owner, name, _around(getattr(owner, name), wrapper)))
            for owner, name, stand_in in [
                (database, "close", lambda: None),
                (MovableClock, "now", lambda _: self.scheduler.now),
                (Task, "apply_async", lambda task, arguments, *_, **__: self._queue(WakeUp(task, arguments))),
                (Outbox, "_post", lambda outbox, webhook: self._post(outbox, webhook)),
                (clients, "time", SimpleNamespace(monotonic=lambda: self.scheduler.now.timestamp() // 60)),
                (ids, "secrets", secrets),
                (merging, "TURN_SECONDS", 0),  # A fiber that waited for its turn would stop them all.
                (books, "secrets", secrets),
                (logging.root, "handlers", [self]),
            ]:
                stack.enter_context(patch.object(owner, name, stand_in))
            stack.enter_context(database.execute_wrapper(self._execute))
            yield

    def emit(self, record: logging.LogRecord) -> None:
        """Whatever the product logs as an error is a finding, unless it is our own doing."""
        error = record.exc_info[1] if record.exc_info else None
        if error and not isinstance(error, ConnectionLost):
            self.findings.append(self.format(record))

    def _may_pause(self) -> bool:
        return bool(current()) and not self._database.in_atomic_block

    def _pause(self) -> None:
        if self._may_pause():
            if self.strikes("freeze", 0.3):
                self.scheduler.freeze(LONGEST_FREEZE * self.scheduler.dice.random())
            else:
                self.scheduler.wait()

    def _may_crash(self, point: str, times_as_likely: float = 1) -> None:
        """A fiber that has crashed still runs its `finally` blocks, so it crashes again wherever they would act."""
        if (fiber := current()) and (fiber.crashed or self.strikes(f"crash {point}", times_as_likely)):
            fiber.crashed = True
            raise Crash

    def _around_commit(self, commit: Callable[[], Any]) -> Any:
        self._may_crash("before a commit")
        if current() and self.strikes("connection lost before a commit", 0.3):
            raise ConnectionLost
        result = commit()
        self._may_crash("after a commit")
        if current() and self.strikes("connection lost after a commit", 0.3):
            raise ConnectionLost
        return result

    def _begin(self, set_autocommit: Callable[..., None], autocommit: bool, **options: Any) -> None:
        if not autocommit:
            self._pause()
        set_autocommit(autocommit, **options)

    def _commit(self, commit: Callable[[], None]) -> None:
        try:
            self._around_commit(commit)
        except Crash:
            self._database.rollback()
            raise

    def _execute(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        """Outside a transaction, any statement but one of the ORM's reads is a commit."""
        self._pause()
        if self._database.in_atomic_block or sql.startswith(('SELECT "', "SELECT MIN(", "SELECT 1 ")):
            return execute(sql, *arguments)
        return self._around_commit(lambda: execute(sql, *arguments))

    def _ask_provider(self, ask: Callable[[claims.Claim], Outcome], claim: claims.Claim) -> Outcome:
        operation_id, lease_until = claim.operation.id, claim.operation.lease_until or self.scheduler.now
        if any(id_ == operation_id and abs(lease_until - until) < claims.LEASE for id_, until in self._calls_in_flight):
            self.findings.append(f"Two workers hold the operation {operation_id} at once")
        if self._database.in_atomic_block:
            self.findings.append("A provider is called inside a transaction")
        self._calls_in_flight.append((operation_id, lease_until))
        try:
            self._pause()
            self._may_crash("before a provider call", 3)
            outcome = ask(claim)
            self._may_crash("after a provider call", 3)
            self._pause()
            return outcome
        finally:
            self._calls_in_flight.remove((operation_id, lease_until))

    def _submit(self, submit: Callable[..., Future[Any]], pool: ThreadPoolExecutor, *call: Any) -> Future[Any]:
        """Work that a transaction waits for, such as reading a report, gets a real thread."""
        return self.scheduler.spawn(*call) if self._may_pause() else submit(pool, *call)

    def _result(self, result: Callable[..., Any], future: Future[Any], timeout: float | None = None) -> Any:
        if (fiber := current()) and self._may_pause():
            self.scheduler.wait(future.done)
            fiber.crashed |= isinstance(future.exception(), Crash)  # They were threads of one process.
        return result(future, timeout)

    def _queue(self, message: WakeUp) -> None:
        if not ((fiber := current()) and fiber.crashed):
            self.in_transit.append(message)

    async def _post(self, outbox: Outbox, webhook: Webhook) -> bool:
        headers = outbox._wires[webhook.provider].webhook_headers(webhook.body)
        self.in_transit.append(Hook(webhook.provider, webhook.body, headers))
        return True


class ConnectionLost(OperationalError):
    pass


def _around(original: Callable[..., Any], wrapper: Any) -> Callable[..., Any]:
    return lambda *arguments, **options: wrapper(original, *arguments, **options)
