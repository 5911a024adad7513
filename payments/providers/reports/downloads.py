"""Neither provider's SDK downloads reports."""

from collections.abc import Iterator

import requests

from payments.providers.outcomes import CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS
from payments.providers.reports.lines import BadReport


class NoSuchReport(BadReport):
    pass


def download(url: str, headers: dict[str, str]) -> Iterator[bytes]:
    timeout = CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS
    # A redirect could carry the key to another host.
    response = requests.get(url, headers=headers, timeout=timeout, stream=True, allow_redirects=False)
    if response.status_code != 200:
        response.close()
        raise (NoSuchReport if response.status_code == 404 else BadReport)(f"HTTP {response.status_code} from {url}")
    return response.iter_content(2**20)
