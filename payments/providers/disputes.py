"""What Quittance asks of a provider to answer a dispute."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Struct

from payments.providers.base import Call, Outcome, Result

PDF, JPEG, PNG, TIFF = "application/pdf", "image/jpeg", "image/png", "image/tiff"
MOST_PAGES = 19  # Mastercard's limit, and the lowest of the networks'. A payment's brand is not always known.


class Document(Struct, frozen=True):
    name: str
    content_type: str
    content: bytes
    pages: int


class Limits(Struct, frozen=True, kw_only=True):
    """Of one answer. The totals include Quittance's own PDF."""

    file_bytes: Mapping[str, int]  # By content type. No other type is taken.
    total_bytes: int
    pages: int = MOST_PAGES
    added_files: int = 8  # Stripe has nine fields for files, and each takes one.


class DisputeDesk(ABC):
    @abstractmethod
    def limits(self, *, is_inquiry: bool) -> Limits: ...

    @abstractmethod
    def send(self, call: Call, documents: Sequence[Document], *, is_repeat: bool) -> Outcome:
        """Submits evidence, whose first document is ours, or accepts the dispute. It never answers twice."""

    @abstractmethod
    def look_up(self, call: Call) -> Outcome: ...


def refused(message: object, code: str = "refused") -> Outcome:
    """The provider's own words are kept, since they tell staff what to mend."""
    detail = "".join(character for character in str(message)[:500] if character.isprintable())
    return Outcome(result=Result.FAILED_FOR_GOOD, code=code, detail=detail)
