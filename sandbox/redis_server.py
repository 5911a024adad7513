"""A private Redis, reached only by password over loopback TCP. It keeps nothing on disk."""

import tempfile
from pathlib import Path

import redis

from sandbox import binaries
from sandbox.processes import LOOPBACK, Supervisor

OLDEST_MAJOR = 6
INSTALLED_MAJOR = 8


def start(supervisor: Supervisor, *, port: int, password: str) -> str:
    """Starts the server and returns its URL."""
    # The settings go in on standard input, since any local user can read a command line.
    with tempfile.TemporaryFile("w+") as settings:
        settings.write(f'bind {LOOPBACK}\nport {port}\nrequirepass "{password}"\nsave ""\n')
        settings.seek(0)
        server = supervisor.start(
            "redis", [_find_program(), "-"], stdin=settings, cwd=supervisor.log_dir, env={"LC_ALL": "C"}
        )
    url = f"redis://default:{password}@{LOOPBACK}:{port}/0"
    supervisor.wait_until(lambda: answers(url), server)
    return url


def answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5) as client:
            return bool(client.ping())
    except (redis.RedisError, ValueError):
        return False


def _find_program() -> Path:
    for program in binaries.on_path("redis-server"):
        if (binaries.major_version(program) or 0) >= OLDEST_MAJOR:
            return program
    return binaries.from_conda_forge("redis-server", INSTALLED_MAJOR) / "redis-server"
