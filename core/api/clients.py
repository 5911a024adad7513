"""API keys are random and long, so one fast hash is enough to keep them out of the database."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from core import clock
from core.db.merging import MergedCalls
from core.models import ApiKey, Client
from core.refusals import Refusal, Refused

_WITH_KEYS = """SELECT client.*, hash AS key_hash, revoked_at AS key_revoked_at
    FROM core_client AS client JOIN core_apikey ON client_id = client.id WHERE hash = ANY (%s)"""


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def issue_key(client: Client, key: str = "") -> str:
    """Returns the key, which cannot be read again."""
    key = key or "qk_" + secrets.token_urlsafe(32)
    ApiKey.objects.get_or_create(hash=_hash(key), defaults={"client": client, "hint": key[-4:]})
    return key


def client_with_key(key: str) -> Client | None:
    """A busy key is looked up ten times a second, so other processes see a revocation within a tenth."""
    client = _client_with_hash(_hash(key), int(time.monotonic() * 10))
    return None if client and client.key_revoked_at and client.key_revoked_at <= clock.now() else client


@lru_cache(maxsize=256)
def _client_with_hash(key_hash: str, tenth: int) -> Any:
    return _look_up(key_hash)


@MergedCalls
def _look_up(hashes: Sequence[str]) -> list[Client | None]:
    clients = {vars(client)["key_hash"]: client for client in Client.objects.raw(_WITH_KEYS, [list(hashes)])}
    return [clients.get(key_hash) for key_hash in hashes]


@receiver(post_save, sender=ApiKey)
@receiver(post_save, sender=Client)
def _forget_keys(**_: object) -> None:
    transaction.on_commit(_client_with_hash.cache_clear)


def sees(client: Client, merchant_id: str) -> bool:
    return client.merchant in ("", merchant_id)


def require_merchant(client: Client, merchant_id: str) -> None:
    if not sees(client, merchant_id):
        raise Refused(Refusal.FORBIDDEN, "This client is bound to another merchant.")
