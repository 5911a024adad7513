import uuid
from typing import Any

import requests
from django.conf import settings


class SandboxClient:
    """Calls the running sandbox over HTTP, as any client would."""

    def __init__(self) -> None:
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Bearer {settings.SANDBOX_API_KEY}"

    def get(self, path: str, **query: str) -> Any:
        return self._read(self.session.get(f"{settings.SANDBOX_URL}/v1/{path}", params=query, timeout=60))

    def post(self, path: str, key: str = "", /, **body: Any) -> Any:
        headers = {"Idempotency-Key": key or uuid.uuid4().hex}
        return self._read(
            self.session.post(f"{settings.SANDBOX_URL}/v1/{path}", json=body, headers=headers, timeout=60)
        )

    def simulate(self, path: str, **body: Any) -> Any:
        return self._read(requests.post(f"{settings.SIMULATOR_URL}/_sim/{path}", json=body, timeout=600))

    @staticmethod
    def _read(response: requests.Response) -> Any:
        if not response.ok:
            raise requests.HTTPError(f"{response.url}: {response.text}", response=response)
        return response.json()
