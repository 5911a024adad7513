"""Merges calls from many threads into calls on lists, so that they share statements and commits."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Generic, TypeVar

from django.db import InterfaceError, OperationalError, connection
from psycopg.errors import ProgramLimitExceeded

from core.db.batch import require_no_transaction
from core.db.locks import LockBusy, is_lock_conflict

Item = TypeVar("Item")
Result = TypeVar("Result")
ListHandler = Callable[[Sequence[Item]], Sequence[Result | BaseException]]  # Gives each item's result, or its error.

WORKERS = 2
TURN_SECONDS = 0.25  # Workers take turns, which makes lists longer. One that takes more than this is overtaken.
LONGEST_LIST = 200


def is_outage(error: BaseException) -> bool:
    """The database is at fault, and not the work, so there is no use in trying the items one by one."""
    is_the_work = is_lock_conflict(error) or isinstance(error.__cause__, ProgramLimitExceeded)
    return isinstance(error, InterfaceError | OperationalError) and not is_the_work


def run_with_bisect(handle_all: ListHandler[Item, Result], items: Sequence[Item]) -> Sequence[Result | BaseException]:
    """A list that raises is halved until the culprit fails alone, so `handle_all` must then have changed nothing."""
    try:
        return handle_all(items)
    except Exception as error:
        if len(items) == 1 or is_outage(error) or isinstance(error, LockBusy):
            return [error] * len(items)
    half = len(items) // 2
    return [*run_with_bisect(handle_all, items[:half]), *run_with_bisect(handle_all, items[half:])]


class MergedCalls(Generic[Item, Result]):
    """Nobody waits for a list to fill: it is whatever came in while the last one was being handled."""

    def __init__(self, handle_all: ListHandler[Item, Result]) -> None:
        self._handle_all = handle_all
        self._waiting: list[tuple[Item, Future[Result]]] = []
        self._lock, self._turn = Lock(), Lock()
        self._workers = ThreadPoolExecutor(WORKERS, "merged-calls")

    def __call__(self, item: Item) -> Result:
        require_no_transaction()  # Another thread does the work, and would commit it apart from the caller's.
        connection.close()  # Or waiting callers could hold every connection that the workers need.
        answer: Future[Result] = Future()
        with self._lock:
            self._waiting.append((item, answer))
            starts_a_list = len(self._waiting) % LONGEST_LIST == 1
        if starts_a_list:
            self._workers.submit(self._serve)
        return answer.result()

    def _serve(self) -> None:
        has_turn = self._turn.acquire(timeout=TURN_SECONDS)
        with self._lock:
            calls, self._waiting = self._waiting[:LONGEST_LIST], self._waiting[LONGEST_LIST:]
        try:
            outcomes = run_with_bisect(self._handle_all, [item for item, _ in calls])
        except BaseException as error:  # No caller may be left waiting.
            outcomes = [error] * len(calls)
        for (_, answer), outcome in zip(calls, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
        if has_turn:
            self._turn.release()
        connection.close()
