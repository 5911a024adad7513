"""Merges calls from many threads into calls on lists, so that they share statements and commits."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Generic, TypeVar

from django.db import InterfaceError, OperationalError, connection
from psycopg.errors import DeadlockDetected, ProgramLimitExceeded

Item = TypeVar("Item")
Result = TypeVar("Result")

LANES = 2
TURN_SECONDS = 0.25  # Lanes take turns, which makes lists longer. One that takes more than this is overtaken.
LONGEST_LIST = 200


def is_outage(error: BaseException) -> bool:
    """The database is at fault, and not the work, so there is no use in trying the items one by one."""
    is_the_work = isinstance(error.__cause__, DeadlockDetected | ProgramLimitExceeded)
    return isinstance(error, InterfaceError | OperationalError) and not is_the_work


def together_or_alone(
    handle_all: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> Sequence[Result | BaseException]:
    """Each item's result, or its error. A list that fails is halved, so `handle_all` must then have changed nothing."""
    try:
        return handle_all(items)
    except Exception as error:
        if len(items) == 1 or is_outage(error):
            return [error] * len(items)
    half = len(items) // 2
    return [*together_or_alone(handle_all, items[:half]), *together_or_alone(handle_all, items[half:])]


class Merged(Generic[Item, Result]):
    """Nobody waits for a list to fill: it is whatever came in while the last one was being handled."""

    def __init__(self, handle_all: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self._handle_all = handle_all
        self._waiting: list[tuple[Item, Future[Result]]] = []
        self._lock, self._turn = Lock(), Lock()
        self._lanes = ThreadPoolExecutor(LANES, handle_all.__name__)

    def __call__(self, item: Item) -> Result:
        connection.close()  # Or waiting callers could hold every connection that the lanes need.
        answer: Future[Result] = Future()
        with self._lock:
            self._waiting.append((item, answer))
            starts_a_list = len(self._waiting) % LONGEST_LIST == 1
        if starts_a_list:
            self._lanes.submit(self._serve)
        return answer.result()

    def _serve(self) -> None:
        has_turn = self._turn.acquire(timeout=TURN_SECONDS)
        with self._lock:
            calls, self._waiting = self._waiting[:LONGEST_LIST], self._waiting[LONGEST_LIST:]
        try:
            outcomes = together_or_alone(self._handle_all, [item for item, _ in calls])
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
