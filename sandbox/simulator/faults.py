import random
from typing import Annotated, Literal

from msgspec import Meta, Struct

Rate = Annotated[float, Meta(ge=0, le=1)]
Milliseconds = Annotated[float, Meta(ge=0, le=600_000)]
# A list, because msgspec 0.23 crashes on a union of a bounded number and a tuple.
Range = Annotated[list[Milliseconds], Meta(min_length=2, max_length=2)]


class Faults(Struct, frozen=True, kw_only=True):
    latency_ms: Milliseconds | Range = 0
    error_rate: Rate = 0
    lost_request_rate: Rate = 0
    lost_reply_rate: Rate = 0
    rate_limited_rate: Rate = 0
    outage: bool = False
    webhook_drop_rate: Rate = 0
    webhook_duplicate_rate: Rate = 0
    webhook_reorder_rate: Rate = 0
    hold_webhooks: bool = False
    provider: Literal["stripe", "adyen"] | None = None
    seed: int | None = None


NO_FAULTS = Faults()


class Weather:
    """The faults in force, and the dice that decide which call meets one."""

    def __init__(self) -> None:
        self.set(NO_FAULTS)

    def set(self, faults: Faults) -> None:
        self.faults = faults
        self.dice = random.Random(faults.seed)

    def at(self, provider: str) -> Faults:
        return self.faults if self.faults.provider in (None, provider) else NO_FAULTS

    def strikes(self, rate: float) -> bool:
        return rate > 0 and self.dice.random() < rate

    def latency_seconds(self, provider: str) -> float:
        latency_ms = self.at(provider).latency_ms
        return (self.dice.uniform(*latency_ms) if isinstance(latency_ms, list) else latency_ms) / 1000
