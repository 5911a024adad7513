"""Stand-ins for threads that run one at a time, in an order that the dice choose."""

from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime, timedelta
from random import Random
from typing import Any

from greenlet import getcurrent, greenlet

TURN = timedelta(milliseconds=3)


class Crash(BaseException):
    """The death of a process. No `except Exception` can stop it."""


class Fiber(greenlet):
    crashed = False
    is_ready: Callable[[], bool] = staticmethod(lambda: True)


def current() -> Fiber | None:
    fiber = getcurrent()
    return fiber if isinstance(fiber, Fiber) else None


class Scheduler:
    """It is also the clock, which stands still but for a few milliseconds a turn."""

    def __init__(self, dice: Random, now: datetime) -> None:
        self.dice = dice
        self.now = now
        self.fibers: list[Fiber] = []
        self._home = getcurrent()

    def spawn(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        result: Future[Any] = Future()

        def run() -> None:
            try:
                result.set_result(work(*arguments))
            except (Exception, Crash) as error:
                result.set_exception(error)

        self.fibers.append(Fiber(run, self._home))
        return result

    def run(self) -> None:
        """Returns when every fiber has ended or is frozen."""
        while ready := [fiber for fiber in self.fibers if fiber.is_ready()]:
            self.now += TURN
            fiber = self.dice.choice(ready)
            fiber.switch()
            if fiber.dead:
                self.fibers.remove(fiber)

    def wait(self, is_ready: Callable[[], bool] = lambda: True) -> None:
        """Gives the others their turns."""
        if fiber := current():
            fiber.is_ready = is_ready
            self._home.switch()

    def freeze(self, span: timedelta) -> None:
        until = self.now + span
        self.wait(lambda: self.now >= until)
