"""Child processes that log to files, stop in order, and never outlive the process that started them."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 3


class LaunchError(Exception):
    """Its message is all that the user needs, so it is shown without a traceback."""


@dataclass
class Child:
    name: str
    process: subprocess.Popen[bytes]
    watchdog: subprocess.Popen[bytes]
    stop_signal: signal.Signals
    log: Path

    def failure(self, what_happened: str) -> LaunchError:
        last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
        return LaunchError(f"{self.name} {what_happened}. The end of {self.log}:\n{last_lines}")


class Supervisor:
    def __init__(self, log_dir: Path) -> None:
        log_dir.mkdir(mode=0o700, exist_ok=True)
        self.log_dir = log_dir
        self.children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(self.children[::-1])

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        stop_signal: signal.Signals = signal.SIGTERM,
        kill_signal: signal.Signals = signal.SIGKILL,
        **popen_options: Any,
    ) -> Child:
        # The watchdog leads the child's process group, and kills the group when its pipe from this process
        # closes. The kernel closes that pipe however this process ends, kill -9 included.
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -{kill_signal.value} 0"],
            stdin=subprocess.PIPE,
            process_group=0,
        )
        log = self.log_dir / f"{name}.log"
        options = {"stdin": subprocess.DEVNULL, "umask": 0o077, **popen_options}
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, process_group=watchdog.pid, **options)
        child = Child(name, process, watchdog, stop_signal, log)
        self.children.append(child)
        return child

    def run(self, name: str, command: Sequence[str | Path], **options: Any) -> None:
        """Runs a step to its end, while watching the other children."""
        step = self.start(name, command, **options)
        while step.process.poll() is None:
            self.watch(but=step)
        self.stop([step])
        if step.process.returncode:
            raise step.failure(f"failed with status {step.process.returncode}")

    def wait_until(self, is_ready: Callable[[], bool], child: Child) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_ready():
            self.watch()
            if time.monotonic() > deadline:
                raise child.failure(f"was not ready after {START_TIMEOUT_SECONDS} seconds")

    def watch(self, *, but: Child | None = None, seconds: float = 0.05) -> None:
        """Pauses, then raises if a child has ended."""
        time.sleep(seconds)
        for child in self.children:
            if child is not but and child.process.poll() is not None:
                raise child.failure(f"stopped with status {child.process.returncode}")

    def stop(self, children: Sequence[Child]) -> None:
        for child in children:
            child.process.send_signal(child.stop_signal)
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.watchdog.communicate()
            child.process.wait()
            self.children.remove(child)


def exit_on_signals(*, status: int) -> None:
    """Turns the first request to stop into SystemExit, and lets no later one cut the clean-up short."""
    requests_to_stop = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def exit_once(*_: object) -> None:
        for number in requests_to_stop:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(status)

    for number in requests_to_stop:
        signal.signal(number, exit_once)


def take_lock(descriptor: int, *, patience_seconds: float) -> bool:
    deadline = time.monotonic() + patience_seconds
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.05)
    return False


def free_port(preferred: int | None = None) -> int:
    try:
        listener = socket.create_server((LOOPBACK, preferred or 0))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return listener.getsockname()[1]


def keep_traffic_local() -> None:
    """Undoes the variables by which libraries would send this process's or a child's calls elsewhere."""
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if unproxied != "*":
        hosts = ",".join(filter(None, [unproxied, LOOPBACK, "localhost"]))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)
    for name in list(os.environ):
        if name.startswith(("CELERY_BROKER_", "CELERY_RESULT_", "GRANIAN_")):
            del os.environ[name]
