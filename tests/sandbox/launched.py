"""A real `up`, started the way that a user starts it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import requests

from sandbox.processes import free_port

MANAGE = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]


def environment(**variables):
    """Without the test run's own servers and settings."""
    own = ("DATABASE_URL", "REDIS_URL", "SECRET_KEY", "ALLOWED_HOSTS", "QUITTANCE_DATA_DIR")
    return {name: value for name, value in os.environ.items() if name not in own} | variables


def manage(*arguments, **variables):
    command = [*MANAGE, *map(str, arguments)]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=60)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def live_processes():
    """Each process's parent and command line, by its ID."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if state[0] != "Z"}


class Launched:
    def __init__(self, data_dir):
        self.data_dir = data_dir
        self.ready_file = data_dir / "sandbox.json"
        self.port = free_port()
        self.process = None

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        self.process = subprocess.Popen(
            [*MANAGE, "up", "--no-demo", f"--data-dir={self.data_dir}", f"--port={self.port}"],
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        wait_for(lambda: not self.ready_file.exists())
        wait_for(lambda: self.ready_file.exists() or not self.is_running())
        assert self.is_running(), self.output()
        self.details = json.loads(self.ready_file.read_text())

    def output(self):
        """Waits for `up` to end."""
        return self.process.communicate(timeout=20)[0]

    def stop(self):
        if self.is_running():
            self.process.terminate()
            self.output()

    def descendants(self):
        """Each one's command line, by its ID."""
        everyone, found, parents = live_processes(), {}, {self.process.pid}
        while children := {pid: line for pid, (parent, line) in everyone.items() if parent in parents}:
            found |= children
            parents = set(children)
        return found

    def call(self, path, **body):
        response = requests.request(
            "POST" if body else "GET",
            f"{self.details['url']}/v1/{path}",
            headers={"Authorization": f"Bearer {self.details['api_key']}", "Idempotency-Key": path},
            json=body or None,
            timeout=60,
        )
        assert response.ok, response.text
        return response.json()
