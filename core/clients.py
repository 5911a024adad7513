"""API keys are random and long, so one fast hash is enough to keep them out of the database."""

import hashlib
import secrets

from django.db.models import Q

from core import clock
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
    in_force = Q(keys__revoked_at=None) | Q(keys__revoked_at__gt=clock.now())
    return Client.objects.filter(in_force, keys__hash=_hash(key)).first()


def sees(client: Client, merchant_id: str) -> bool:
    return client.merchant in ("", merchant_id)


def require_merchant(client: Client, merchant_id: str) -> None:
    if not sees(client, merchant_id):
        raise Refused(Refusal.FORBIDDEN, "This client is bound to another merchant.")
