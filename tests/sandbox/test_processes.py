import subprocess
import sys

import pytest

from sandbox import processes
from sandbox.processes import LaunchError, Supervisor
from tests.sandbox.launched import live_processes, wait_for

# Deaf to SIGTERM, and with a child of its own, whose ID it logs.
STUBBORN = ["/bin/sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait"]


def logged_pid(log):
    wait_for(lambda: log.exists() and log.read_text())
    return int(log.read_text())


def test_a_failed_child_is_named_with_its_last_words_and_ends_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "STOP_TIMEOUT_SECONDS", 0.1)
    with Supervisor(tmp_path) as supervisor:
        grandchild = logged_pid(supervisor.start("web", STUBBORN).log)
        worker = supervisor.start("worker", ["/bin/sh", "-c", "echo out of memory; exit 3"])
        with pytest.raises(LaunchError, match=r"worker stopped with status 3.*\nout of memory"):
            supervisor.wait_until(lambda: False, worker)

    wait_for(lambda: grandchild not in live_processes(), seconds=5)


def test_children_die_with_a_launcher_that_is_killed(tmp_path):
    script = f"""
import pathlib, sandbox.processes
sandbox.processes.Supervisor(pathlib.Path({str(tmp_path)!r})).run("web", {STUBBORN!r})
"""
    with subprocess.Popen([sys.executable, "-c", script]) as launcher:
        grandchild = logged_pid(tmp_path / "web.log")
        assert grandchild in live_processes()
        launcher.kill()

    wait_for(lambda: grandchild not in live_processes(), seconds=5)
