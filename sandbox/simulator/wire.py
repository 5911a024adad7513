"""What a provider's wire format gives to the rest of the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Literal

from msgspec import Struct

from sandbox.simulator.books import Books
from sandbox.simulator.records import Subject

Json = dict[str, Any]
Problem = Literal["invalid", "unauthorized", "key_in_use", "rate_limited", "internal", "unavailable"]


class Request(Struct, kw_only=True):
    id: str  # The object that the path names.
    parent_id: str = ""  # The one that it names before that.
    params: Json
    key: str
    origin: str


class Reply(Struct):
    status: int
    body: Json | str  # Text is a report.


class Rejected(Exception):
    """An error that comes before any work, and so is not stored against the key."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


Endpoint = Callable[[Request], Reply]


class Wire(ABC):
    name: str
    key_lifetime: timedelta
    max_key_length: int

    def __init__(self, books: Books, settings: Json, webhook_url: str) -> None:
        self.books = books
        self.settings = settings
        self.webhook_url = f"{webhook_url.rstrip('/')}/{self.name}"

    @abstractmethod
    def endpoints(self) -> list[tuple[str, str, Endpoint]]:
        """Each with its method, and its path under the provider's name."""

    @abstractmethod
    def admits(self, headers: Mapping[str, str]) -> bool: ...

    def forbids(self, path: str, headers: Mapping[str, str]) -> Reply | None:
        """The answer to a known API key that may not use this path."""
        return None

    @abstractmethod
    def parse(self, body: str, query: str) -> Json: ...

    @abstractmethod
    def token_of(self, request: Request) -> str:
        """The card or payout account that the request is about, if it can be told."""

    @abstractmethod
    def problem(self, problem: Problem, message: str = "") -> Reply: ...

    def key_reused(self) -> Reply | None:
        """The answer to a known key with another request, where it is not the first reply."""
        return None

    @abstractmethod
    def webhooks(self, subject: Subject) -> list[Json]: ...

    @abstractmethod
    def webhook_headers(self, body: str) -> dict[str, str]: ...
