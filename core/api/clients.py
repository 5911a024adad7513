"""API keys are random and long, so one fast hash is enough to keep them out of the database."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from functools import lru_cache

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from core import clock
from core.db.merging import MergedCalls
from core.models import ApiKey, Client
from core.refusals import Refusal, Refused


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def issue_key(client: Client, key: str = "") -> str:
    """Returns the key, which cannot be read again."""
    key = key or "qk_" + secrets.token_urlsafe(32)
    ApiKey.objects.get_or_create(hash=_hash(key), defaults={"client": client, "hint": key[-4:]})
    return key


def client_with_key(key: str) -> Client | None:
    """A busy key is looked up ten times a second, so other processes see a revocation within a tenth."""
    stored = _key_with_hash(_hash(key), int(time.monotonic() * 10))
    return stored.client if stored and not (stored.revoked_at and stored.revoked_at <= clock.now()) else None


@lru_cache(maxsize=256)
def _key_with_hash(key_hash: str, tenth: int) -> ApiKey | None:
    return _look_up(key_hash)


@MergedCalls
def _look_up(hashes: Sequence[str]) -> list[ApiKey | None]:
    keys = ApiKey.objects.select_related("client").in_bulk(hashes, field_name="hash")
    return [keys.get(key_hash) for key_hash in hashes]


@receiver(post_save, sender=ApiKey)
@receiver(post_save, sender=Client)
def _forget_keys(**_: object) -> None:
    transaction.on_commit(_key_with_hash.cache_clear)


def sees(client: Client, merchant_id: str) -> bool:
    return client.merchant in ("", merchant_id)


def require_merchant(client: Client, merchant_id: str) -> None:
    if not sees(client, merchant_id):
        raise Refused(Refusal.FORBIDDEN, "This client is bound to another merchant.")
