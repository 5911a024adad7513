"""Reads settings from the environment. A refusal names the variable, and never shows its value, which may be secret."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import environ
from django.core.exceptions import ImproperlyConfigured

from core.money import CREDITS, EXPONENTS

REQUIRED: Any = object()
LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
FLAGS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)


def _read(name: str, default: Any, expected: str, parse: Callable[[str], Any]) -> Any:
    """An empty variable counts as unset. `parse` refuses a value by returning None, or by raising."""
    if not (value := os.environ.get(name, "").strip()):
        if default is REQUIRED:
            raise ImproperlyConfigured(f"Set the {name} environment variable")
        return default
    try:
        parsed = parse(value)
    except (ValueError, LookupError, OSError):
        parsed = None
    if parsed is None:
        raise ImproperlyConfigured(f"{name} must be {expected}")
    return parsed


def _entries(value: str, pattern: str) -> list[str] | None:
    entries = [entry.strip() for entry in value.split(",")]
    return entries if all(re.fullmatch(pattern, entry) for entry in entries) else None


def _is_url(value: str, *schemes: str) -> bool:
    parts = urlsplit(value)
    return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", value)


def text(name: str, default: str = REQUIRED) -> str:
    return _read(name, default, "text", str)


def many(name: str, default: list[str] = REQUIRED, *, of: str, each: str) -> list[str]:
    return _read(name, default, f"a comma-separated list of {of}", lambda value: _entries(value, each))


def number(name: str, default: int, *, least: int = 1, most: int = 1_000_000) -> int:
    expected = f"a whole number from {least} to {most}"
    return _read(name, default, expected, lambda value: int(value) if least <= int(value) <= most else None)


def flag(name: str) -> bool:
    return _read(name, False, "true or false", lambda value: FLAGS[value.lower()])


def log_level(name: str, default: str) -> str:
    expected = f"one of {', '.join(LOG_LEVELS)}"
    return _read(name, default, expected, lambda value: value.upper() if value.upper() in LOG_LEVELS else None)


def time_zone(name: str, default: str) -> str:
    return _read(name, default, "an IANA time zone, such as Europe/Lisbon", lambda value: ZoneInfo(value).key)


def secret_key(name: str) -> str:
    def strong(value: str) -> str | None:  # By the measure of Django's own deployment check.
        return value if len(value) >= 50 and len(set(value)) >= 5 and not value.startswith("django-insecure") else None

    return _read(name, REQUIRED, "at least 50 random characters. Make one with: openssl rand -hex 32", strong)


def amounts(name: str) -> dict[str, str]:
    def by_currency(value: str) -> dict[str, str] | None:
        pairs = dict(entry.split("=") for entry in _entries(value, r"\w+=\d+(\.\d+)?") or [])
        return pairs if pairs and pairs.keys() <= {"default", CREDITS, *EXPONENTS} else None

    return _read(name, {}, "amounts by currency, such as default=500,JPY=75000,credits=1000", by_currency)


def database(name: str, *, engine: str) -> dict[str, Any]:
    def connection(value: str) -> dict[str, Any] | None:
        if urlsplit(value).scheme not in ("postgres", "postgresql"):
            return None
        config = environ.Env.db_url_config(value, engine)
        return config if config["NAME"] else None

    return _read(name, REQUIRED, "a URL such as postgresql://user:password@host:5432/database", connection)


def redis_url(name: str) -> str:
    def checked(value: str) -> str | None:
        return value if _is_url(value, "redis", "rediss") and re.fullmatch(r"/?\d*", urlsplit(value).path) else None

    return _read(name, REQUIRED, "a URL such as redis://default:password@host:6379/0, or rediss:// for TLS", checked)


def page_url(name: str) -> str:
    expected = "a URL that starts with https:// or http://"
    return _read(name, REQUIRED, expected, lambda value: value if _is_url(value, "https", "http") else None)


def provider_url(name: str, default: str = REQUIRED, *, simulated: bool) -> str:
    """A simulator approves money that never moves, so one is never taken for a provider, nor the reverse."""

    def checked(value: str) -> str | None:
        at_provider = str(urlsplit(value).hostname).endswith((".stripe.com", ".adyen.com", ".adyenpayments.com"))
        schemes = ["https", "http"] if simulated else ["https"]
        return value.rstrip("/") if _is_url(value, *schemes) and at_provider != simulated else None

    if simulated:
        return _read(name, default and REQUIRED, "a simulator's URL, since SIMULATED_PROVIDERS is true", checked)
    expected = "an https URL at the provider's own domain. For a simulator, set SIMULATED_PROVIDERS=true"
    return _read(name, default, expected, checked)


def starts_group(name: str, prefix: str) -> bool:
    """Whether `name` is set. Without it, the others that begin with `prefix` would be ignored in silence."""
    if text(name, ""):
        return True
    for other in sorted(os.environ):
        if other.startswith(prefix) and text(other, ""):
            raise ImproperlyConfigured(f"Set the {name} environment variable, or unset {other}")
    return False
