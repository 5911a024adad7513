"""The values that callers send and get back. A request that passes these types is safe to store."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from core.money import EXPONENTS, MAX_AMOUNT
from core.refusals import Invalid

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)

# Python's `$` also matches before a final newline, hence the look-aheads.
NAME_PATTERN = r"^(?!\.+$)[^\x00-\x20\x7f/]([^\x00-\x1f\x7f/]*[^\x00-\x20\x7f/])?$(?!\n)"
TEXT_PATTERN = r"^[^\x00]*$"
KEY_PATTERN = r"^[\x20-\x7e]+$(?!\n)"
TOKEN_PATTERN = r"^(?![1-7]([ _.-]?[0-9]){11,18}$)[\x21-\x7e]+$(?!\n)"
MONTH_PATTERN = r"^(2[0-9]{3}-(0[1-9]|1[0-2]))?$(?!\n)"
_IN_WORDS = {
    MONTH_PATTERN: "a month such as 2027-03",
    NAME_PATTERN: "an ID with no slash, no control character and no space at either end",
    TEXT_PATTERN: "text with no NUL character",
    KEY_PATTERN: "printable ASCII characters",
    TOKEN_PATTERN: "a provider's saved token, never a card number",
}

Amount = Annotated[int, Meta(ge=1, le=MAX_AMOUNT, description="In minor units.")]
AmountOrZero = Annotated[int, Meta(ge=0, le=MAX_AMOUNT, description="In minor units.")]
Currency = Annotated[str, Meta(extra_json_schema={"enum": sorted(EXPONENTS)})]
Name = Annotated[str, Meta(pattern=NAME_PATTERN, max_length=128)]
Text = Annotated[str, Meta(pattern=TEXT_PATTERN, max_length=1000)]
KeyText = Annotated[str, Meta(pattern=KEY_PATTERN, max_length=255)]
Token = Annotated[str, Meta(pattern=TOKEN_PATTERN, max_length=255)]


# Defaults are left out of a body's fingerprint, so that a field added later does not change it.
class Body(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


def check_currency(code: str, field: str = "currency") -> None:
    if code not in EXPONENTS:
        raise Invalid(field, "Expected an ISO 4217 currency code in capitals, such as EUR")


def convert(value: Any, kind: Any, field: str) -> Any:
    """Reads a value from a URL or a header."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise explain(error, field) from None


def decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise explain(error, "body") from None


def explain(error: Exception, whole: str) -> Invalid:
    """Finds the field in one of msgspec's messages."""
    problem, _, place = str(error).partition(" - at `$")
    path = [place.strip("`.")]
    if named := re.fullmatch(r"Object (?:contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        path.append(named[1])
    for pattern, words in _IN_WORDS.items():
        if repr(pattern) in problem:
            problem = f"Expected {words}"
    return Invalid(".".join(filter(None, path))[:200] or whole, problem[:300])


def fill(view: type[S], record: object, **given: Any) -> S:
    """Makes a reply from the values given, and otherwise from the record's attributes of the same names."""
    for name in view.__struct_fields__:
        if name not in given:
            given[name] = getattr(record, name)
    return view(**given)
