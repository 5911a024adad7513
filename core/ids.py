"""A record's ID begins with its subledger's number, so the ID alone says which shard holds it."""

import hashlib
import secrets
from uuid import UUID


def digest(*parts: object) -> int:
    """A stable signed 64-bit hash. Stored IDs depend on it, so it can never change."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


def subledger_number(kind: str, owner: str) -> int:
    """Only merchants' numbers are positive, so locking in ascending order locks them last."""
    number = digest(kind, owner) & (2**63 - 1)
    return number if kind == "merchant" else ~number


def derived_id(subledger: int, *parts: object) -> UUID:
    return UUID(bytes=subledger.to_bytes(8, signed=True) + digest(*parts).to_bytes(8, signed=True))


def random_id(subledger: int) -> UUID:
    return derived_id(subledger, secrets.token_hex())


def subledger_of(record_id: UUID) -> int:
    return int.from_bytes(record_id.bytes[:8], signed=True)


def id_range(subledger: int) -> tuple[UUID, UUID]:
    """IDs begin with their subledger, so the primary key's index finds a subledger's records."""
    prefix = subledger.to_bytes(8, signed=True)
    return UUID(bytes=prefix + bytes(8)), UUID(bytes=prefix + b"\xff" * 8)


def parse_id(text: object) -> UUID | None:
    try:
        return text if isinstance(text, UUID) else UUID(str(text))
    except ValueError:
        return None
