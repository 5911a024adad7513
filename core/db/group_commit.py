"""Steps that share one commit, and nothing else: one that is refused, fails or finds a lock taken drops out alone."""

import logging
import time
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, Generic, TypeVar

from django.db import connection

from core.db.batch import Batch, open_batch, require_sound_transaction
from core.db.locks import SHARED_WAIT_SECONDS, LockBusy, is_lock_conflict, lock_attempts
from core.db.merging import Item, MergedCalls, Result, is_outage, run_with_bisect
from core.db.transaction import Transaction
from core.models import Subledger

logger = logging.getLogger(__name__)
T = TypeVar("T")

SPLIT_SECONDS = 1.0  # Enough to find one blocked step among hundreds. Beyond it, a lock is taken to block them all.


class GroupCommit(Generic[Item, Result]):
    """`MergedCalls` for work that takes locks. `handle_all` is told whether it may wait for them.

    An item that it answers with `LockBusy` is tried again, apart from new ones, until its time is up.
    """

    def __init__(self, handle_all: Callable[..., Sequence[Result | BaseException]]) -> None:
        self._queues = {wait: MergedCalls[Item, Result](partial(handle_all, wait=wait)) for wait in (False, True)}

    def __call__(self, item: Item) -> Result:
        for wait in lock_attempts():
            try:
                return self._queues[wait](item)
            except LockBusy:
                continue
        raise LockBusy


@dataclass
class GroupStep:
    """It may run more than once, so it changes nothing outside the database but through `on_commit`."""

    run: Callable[[Transaction], Any]
    subledgers: Sequence[Subledger]
    prefetch_ids: Sequence[object] = ()  # What it will read by, in the same order as in steps that are like it.
    context: Context = field(default_factory=copy_context)


def _commit_steps(steps: Sequence[GroupStep], *, wait: bool, split_until: float = 0) -> list[Any]:
    """Without `wait`, a conflict means that someone has locked a row that one step writes. Halving finds that step."""
    split_until = split_until or time.monotonic() + SPLIT_SECONDS
    try:
        return _commit_once(steps, wait=wait)
    except LockBusy:
        if wait or len(steps) == 1 or time.monotonic() > split_until:
            raise
    commit, half = partial(_commit_steps, wait=False, split_until=split_until), len(steps) // 2
    return [*run_with_bisect(commit, steps[:half]), *run_with_bisect(commit, steps[half:])]


def _commit_once(steps: Sequence[GroupStep], *, wait: bool) -> list[Any]:
    with open_batch(wait_seconds=SHARED_WAIT_SECONDS) as batch:
        batch.lock([subledger for step in steps for subledger in step.subledgers], wait=wait)
        for ids in zip_longest(*(step.prefetch_ids for step in steps)):
            batch.cache.add_peers(ids)
        outcomes = [_run_step(batch, step) for step in steps]
        connection.run_on_commit = [
            (savepoints, partial(_log_failure, callback), robust)
            for savepoints, callback, robust in connection.run_on_commit
        ]
    return outcomes


def _log_failure(callback: Callable[[], object]) -> None:
    """An error from `on_commit` would pass for a failed commit, and every step would run a second time."""
    try:
        callback()
    except Exception:
        logger.exception("A callback failed after its commit")


def _run_step(batch: Batch, step: GroupStep) -> Any:
    if any(subledger.id not in batch.held for subledger in step.subledgers):
        return LockBusy()
    tx = Transaction(batch, is_shared=True)
    try:
        with tx.running():
            result = step.context.run(step.run, tx)
            require_sound_transaction()
        return result
    except Exception as error:
        if is_outage(error) or not tx.can_roll_back():
            raise
        tx.roll_back()
        if isinstance(error, LockBusy):  # Next time, it asks for that lock from the start.
            step.subledgers = [*step.subledgers, *error.subledgers]
        return LockBusy() if is_lock_conflict(error) else error


_steps = GroupCommit[GroupStep, Any](_commit_steps)


def group_commit(run: Callable[[Transaction], T], *subledgers: Subledger, prefetch_ids: Sequence[object] = ()) -> T:
    """Runs a step under these locks, in a commit that it shares with the steps of other threads."""
    return _steps(GroupStep(run, subledgers, prefetch_ids))


def commit_together(steps: Sequence[GroupStep]) -> list[Any]:
    """Runs the steps in this thread, in one commit where it can. Returns each one's result, or its error."""
    outcomes: dict[int, Any] = {}
    left = list(range(len(steps)))
    for wait in lock_attempts():
        found = run_with_bisect(partial(_commit_steps, wait=wait), [steps[place] for place in left])
        outcomes.update(zip(left, found, strict=True))
        if not (left := [place for place in left if isinstance(outcomes[place], LockBusy)]):
            break
    return list(outcomes.values())
