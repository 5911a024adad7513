"""Rounds, medians and results."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    work: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float = 0
    target: str = ""

    @property
    def ratio(self) -> float | None:
        return self.value / self.peer_value if self.peer_value else None

    def cells(self) -> list[str]:
        beside = f"{_number(self.peer_value)} {self.peer}" if self.ratio else ""
        ratio = f"{self.ratio:.2f}" if self.ratio else ""
        return [self.work, f"{_number(self.value)} {self.unit}", beside, ratio, self.target]


@dataclass(frozen=True)
class Run:
    rounds: int
    seconds: float
    scale: float
    pgledger_url: str | None
    hordak_url: str | None

    def sized(self, count: int) -> int:
        return max(int(count * self.scale), 1)

    @property
    def wallets(self) -> int:
        return self.sized(100_000)

    def medians(self, contenders: dict[str, Callable[[], float]]) -> dict[str, float]:
        """Takes turns, so that a slow spell of the machine falls on all alike. The first round only warms up."""
        rounds = []
        for number in range(self.rounds + 1):
            rounds.append({name: contend() for name, contend in contenders.items()})
            say(f"Round {number}: " + ", ".join(f"{name} {_number(value)}" for name, value in rounds[-1].items()))
        return {name: statistics.median(values[name] for values in rounds[1:]) for name in contenders}


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_ms(work: Callable[[], object], times: int = 21) -> float:
    return 1000 * statistics.median(seconds_for(work) for _ in range(times))


def wait_until(is_done: Callable[[], object], patience_seconds: int = 900) -> None:
    deadline = time.monotonic() + patience_seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("The sandbox did not finish the work")
        time.sleep(0.2)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
