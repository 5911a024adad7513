"""What an installation needs of its account at a provider, and what an adapter finds there."""

from enum import StrEnum
from urllib.parse import urlsplit

from django.http.request import validate_host
from msgspec import Struct


class Needs(Struct, frozen=True, kw_only=True):
    webhook_path: str
    hosts: list[str]  # As in ALLOWED_HOSTS.
    currencies: list[str]  # Those in which cards are charged at this provider, as far as the records show.
    payout_currencies: list[str]  # Those in which merchants who are paid through it have funds.
    payout_accounts: dict[str, str]  # By merchant.

    def is_our_webhook(self, url: str) -> bool:
        parts = urlsplit(url)
        host = parts.hostname or ""
        return parts.path == self.webhook_path and validate_host(f"[{host}]" if ":" in host else host, self.hosts)


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"  # Worth knowing, or beyond what the provider's API shows.
    PROBLEM = "problem"  # The account does not suit the settings.


class Check(Struct, frozen=True):
    verdict: Verdict
    text: str  # Whole sentences, with the cure for a problem. Never a secret.
