"""Calls the running sandbox and its simulator over HTTP."""

import uuid
from typing import Any

import requests
from django.conf import settings

_to_simulator = requests.Session()
_to_simulator.trust_env = False  # Looking for a proxy would take longer than the call.


class SandboxClient:
    def __init__(self) -> None:
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Bearer {settings.SANDBOX_API_KEY}"

    def get(self, path: str, **query: str) -> Any:
        return _checked(self.session.get(f"{settings.SANDBOX_URL}/v1/{path}", params=query, timeout=60)).json()

    def post(self, path: str, key: str = "", /, **body: Any) -> Any:
        url, headers = f"{settings.SANDBOX_URL}/v1/{path}", {"Idempotency-Key": key or uuid.uuid4().hex}
        return _checked(self.session.post(url, json=body, headers=headers, timeout=60)).json()


def tell_simulator(path: str, **body: Any) -> Any:
    return _checked(_to_simulator.post(f"{settings.SIMULATOR_URL}/_sim/{path}", json=body, timeout=600)).json()


def ask_simulator(path: str, **query: str | None) -> requests.Response:
    return _checked(_to_simulator.get(f"{settings.SIMULATOR_URL}/_sim/{path}", params=query, timeout=600))


def movements(token: str | None = None) -> list[dict[str, Any]]:
    """The money that really moved, oldest first."""
    return ask_simulator("movements", token=token).json()["results"]


def _checked(response: requests.Response) -> requests.Response:
    if not response.ok:
        raise requests.HTTPError(f"{response.url}: {response.text}", response=response)
    return response
