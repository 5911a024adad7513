"""A running sandbox whose processes can be killed and started again, one by one."""

import os
import signal
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from django.db import connection

from sandbox import postgres, redis_server, up
from sandbox.folder import DataFolder
from sandbox.processes import Child, Supervisor

TWINS = ("worker-1", "worker-2", "beat-1", "beat-2")


def has_session(name: str, condition: str = "true") -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT FROM pg_stat_activity WHERE application_name = %s AND {condition}", [name])
        return cursor.rowcount > 0


class Stack:
    def __init__(self, folder: DataFolder, supervisor: Supervisor) -> None:
        """PostgreSQL and Redis run already."""
        self.supervisor = supervisor
        ports = {name: urlsplit(url).port or 0 for name, url in folder.addresses.items()}
        secrets = folder.secrets
        self._starters: dict[str, Callable[[], object]] = {
            "postgres": partial(
                postgres.start,
                supervisor,
                folder.postgres,
                port=ports["database_url"],
                password=secrets.postgres_password,
            ),
            "redis": partial(redis_server.start, supervisor, port=ports["redis_url"], password=secrets.redis_password),
            "web": partial(up.start_web, supervisor, folder),
            "simulator": partial(up.start_simulator, supervisor, folder),
            **{name: partial(self._start_twin, name) for name in TWINS},
        }
        self._probes = {
            "web": partial(up.web_answers, folder),
            "simulator": partial(up.simulator_answers, folder),
            **{name: partial(has_session, name) for name in TWINS},
        }
        self.start(*TWINS, "web", "simulator")

    def _start_twin(self, name: str) -> None:
        # PostgreSQL then shows whose each connection is.
        self.supervisor.start(name, [*up.QUITTANCE, name.partition("-")[0]], env=os.environ | {"PGAPPNAME": name})

    def child(self, name: str) -> Child:
        return next(child for child in self.supervisor.children if child.name == name)

    def start(self, *names: str) -> None:
        for name in names:
            self._starters[name]()
        for name in self._probes.keys() & names:
            self.supervisor.wait_until(self._probes[name], self.child(name))

    def send(self, name: str, number: signal.Signals) -> None:
        """To the process group that the supervisor made for this child, and so to nothing else."""
        os.killpg(self.child(name).watchdog.pid, number)

    def kill(self, *names: str) -> None:
        for name in names:
            self.send(name, signal.SIGKILL)
        self.supervisor.stop([self.child(name) for name in names])

    def terminate(self, name: str) -> int:
        """Asks as a process manager does, and returns the exit status."""
        child = self.child(name)
        child.process.terminate()
        status = child.process.wait(timeout=60)
        self.supervisor.stop([child])
        return status
