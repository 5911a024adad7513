"""Adyen's SDK, set up the same way for each of its APIs."""

from typing import Any

from Adyen import AdyenClient

from payments.providers.outcomes import CONNECT_TIMEOUT_SECONDS


class _ExactClient(AdyenClient):
    def _determine_api_url(self, platform: str, endpoint: str) -> str:
        """The SDK swaps `-test` and `-live` anywhere in a URL, even in a company's own prefix."""
        return endpoint


def connect(api_class: type, url: str, api_key: str, timeout_seconds: float) -> Any:
    timeout = CONNECT_TIMEOUT_SECONDS, timeout_seconds
    api = api_class(_ExactClient(xapikey=api_key, http_force="requests", http_timeout=timeout))
    api.baseUrl = url
    return api
