"""A signed webhook is never refused, since Adyen would then hold back all that follow it."""

import hashlib
import re
from collections.abc import Callable
from datetime import datetime

import msgspec

from core import clock
from core.money import MAX_AMOUNT
from payments.providers.base import AnyNotice, Unclear
from payments.providers.outcomes import UNREADABLE

LONGEST_TEXT_BYTES = 2000  # A reference has to fit in an index.
KEPT_BYTES = 50_000
SECRETS = re.compile(r'("(?:client_secret|hmacSignature)"\s*:\s*")[^"]*|(_secret_)\w+')


class BadValue(ValueError):
    """Its message quotes nothing of the webhook."""


def read_signed(content: bytes, read: Callable[[], AnyNotice | None]) -> list[AnyNotice]:
    """What `read` makes of one event, or else the event itself, for a person."""
    try:
        if not (notice := read()):
            return []
        # An adapter copies values as the provider sent them, and a signature does not make them sound.
        notice = msgspec.json.decode(msgspec.json.encode(notice), type=AnyNotice)
        _check("notice", notice)
    except (msgspec.MsgspecError, ArithmeticError, *UNREADABLE) as error:
        name, problem = hashlib.sha256(content).hexdigest(), f"It cannot be read: {_cause(error)}."
        notice = Unclear(id=name, occurred_at=clock.now(), problem=problem, unreadable=True)
    if isinstance(notice, Unclear):
        text = content[:KEPT_BYTES].decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")
        notice = msgspec.structs.replace(notice, content=SECRETS.sub(r"\1\2", text))
    return [notice]


def _check(name: str, value: object) -> None:
    match value:
        case msgspec.Struct():
            for field in msgspec.structs.asdict(value).items():
                _check(*field)
        case tuple():
            for amount in value:
                _check(name, abs(amount))
        case str() if "\0" in value or len(value.encode()) > LONGEST_TEXT_BYTES:
            raise BadValue(f"the {name} is too long, or holds a NUL character")
        case int() if not 0 <= value <= MAX_AMOUNT:
            raise BadValue(f"the {name} is out of range")
        case datetime() if not (value.tzinfo and 2000 <= value.year < 3000):
            raise BadValue(f"the {name} is out of range, or has no time zone")


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{ascii(error.args[0])[:80]} is missing, or is a value that we do not know"
    return str(error) if isinstance(error, BadValue) else f"a value has the wrong form ({type(error).__name__})"
