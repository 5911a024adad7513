"""Runs one of production's processes, or a Django command."""

import os
import sys
from contextlib import suppress
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

import django

PYTHON_MODULE = [sys.executable, "-P", "-m"]
PROCESSES = {
    # A request that waits for a provider holds a thread but no database connection, so threads are many.
    "web": "granian config.wsgi:application --interface wsgi --blocking-threads 1024 --backlog 4096",
    "worker": "celery --app config.celery worker --pool threads --concurrency 64"
    " --without-gossip --without-mingle --without-heartbeat",
    "beat": "celery --app config.celery beat",
}
NEED_NO_SERVER = {"check", "help", "version", "--version", "--help", "-h"}
OPEN_FILES = 65_536


def run_in_production(command: str, options: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    import config.settings  # noqa: F401  Django would hide a failure until later.

    if NEED_NO_SERVER.isdisjoint([command, *options]):
        django.setup()
        from config import preflight

        preflight.check_before(command, is_process=command in PROCESSES)
    run(command, options)


def run(command: str, options: list[str]) -> None:
    if command in PROCESSES:
        _allow_many_sockets()
        os.execv(sys.executable, [*PYTHON_MODULE, *PROCESSES[command].split(), *options])
    from django.core.management import execute_from_command_line  # Slow to import, so only where needed.

    execute_from_command_line(["quittance", command, *options])


def _allow_many_sockets() -> None:
    """Under the usual limit of 1,024, calls that hang would leave no socket for PostgreSQL."""
    soft, hard = getrlimit(RLIMIT_NOFILE)
    if 0 < soft < OPEN_FILES:  # On Linux, no limit is -1.
        with suppress(ValueError, OSError):  # The system may allow less than it says.
            setrlimit(RLIMIT_NOFILE, (hard if 0 < hard < OPEN_FILES else OPEN_FILES, hard))
