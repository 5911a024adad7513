"""A sandbox's data folder: its secrets, its addresses, and whether it is running."""

import fcntl
import json
import os
import tempfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from secrets import token_hex, token_urlsafe
from typing import Any

from sandbox.processes import LOOPBACK, LaunchError, free_port, take_lock


@dataclass(frozen=True)
class Secrets:
    api_key: str = field(default_factory=lambda: f"qk_{token_urlsafe(32)}")
    admin_user: str = "admin"
    admin_password: str = field(default_factory=lambda: token_hex(12))
    secret_key: str = field(default_factory=token_hex)
    simulator_secret: str = field(default_factory=token_hex)
    postgres_password: str = field(default_factory=token_hex)
    redis_password: str = field(default_factory=token_hex)
    # Sandboxes may share a Redis server, and do share a browser's cookies. This tells them apart.
    namespace: str = field(default_factory=lambda: f"sandbox-{token_hex(4)}")


class DataFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        self.postgres = self.path / "postgres"
        self.logs = self.path / "logs"
        self.ready_file = self.path / "sandbox.json"
        self._secrets_file = self.path / "sandbox-secrets.json"
        self._addresses_file = self.path / "sandbox-addresses.json"
        self._ports_file = self.path / "sandbox-ports.json"
        self._lock_file = self.path / "sandbox.lock"

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(**_read(self._secrets_file))

    @property
    def addresses(self) -> dict[str, str]:
        return _read(self._addresses_file)

    def prepare(self) -> None:
        """Makes the secrets on first use, and picks addresses for the web server and the simulator."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._secrets_file.exists():
            if self.postgres.exists():
                raise LaunchError(f"{self.postgres} is not this sandbox's. Choose another data folder.")
            _write(self._secrets_file, asdict(Secrets()))
        self.record(url=http_url(self.port("web")), simulator_url=http_url(self.port("simulator")))

    def record(self, **addresses: str) -> None:
        _write(self._addresses_file, self.addresses | addresses)

    def port(self, server: str) -> int:
        """A free port: the one that this server had last time, unless it has been taken since."""
        ports = _read(self._ports_file)
        ports[server] = free_port(ports.get(server))
        _write(self._ports_file, ports)
        return ports[server]

    def claim(self) -> None:
        """Makes this process the folder's only launcher, until it ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not take_lock(os.open(self._lock_file, os.O_CREAT | os.O_RDWR, 0o600), patience_seconds=1):
            raise LaunchError(f"A sandbox is already running in {self.path}. Stop it, or change --data-dir.")
        self.ready_file.unlink(missing_ok=True)  # A killed run leaves its own behind.

    def is_usable(self) -> bool:
        """A folder that a launcher has ever claimed can be used only while one runs its database."""
        if not self._lock_file.exists():
            return bool(self.addresses)
        with self._lock_file.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return "database_url" in self.addresses
        return False

    def announce_ready(self) -> None:
        logins = {name: getattr(self.secrets, name) for name in ("api_key", "admin_user", "admin_password")}
        _write(self.ready_file, self.addresses | logins)


def http_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def _write(path: Path, content: dict[str, Any]) -> None:
    """Atomic, durable, and readable by the owner alone."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        print(json.dumps(content, indent=2), file=draft, flush=True)
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
