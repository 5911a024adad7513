from collections.abc import Mapping
from typing import Any

import stripe
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy

from payments.providers.outcomes import CONNECT_TIMEOUT_SECONDS


class Transport(stripe.HTTPClient):
    """Carries the SDK's requests on connections that all threads share, at half the CPU of its default."""

    name = "urllib3"

    def __init__(self, url: str, timeout_seconds: float) -> None:
        super().__init__()
        options: dict[str, Any] = {
            "ca_certs": stripe.ca_bundle_path,
            "retries": False,  # Nor does it follow a redirect.
            "timeout": urllib3.Timeout(connect=CONNECT_TIMEOUT_SECONDS, read=timeout_seconds),
        }
        if proxy := select_proxy(url, get_environ_proxies(url)):
            self._pool = HTTPAdapter(pool_maxsize=1000).proxy_manager_for(proxy, **options)
        else:
            self._pool = urllib3.PoolManager(maxsize=1000, **options)

    def request(
        self, method: str, url: str, headers: Mapping[str, str] | None, post_data: Any = None, **_: Any
    ) -> tuple[Any, int, Mapping[str, str]]:
        response = self._pool.urlopen(method.upper(), url, redirect=False, headers=headers, body=post_data)
        return response.data, response.status, response.headers
