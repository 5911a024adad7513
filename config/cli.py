"""usage: quittance COMMAND [options]

up                   Run a sandbox, with its own PostgreSQL, Redis and provider simulator
web, worker, beat    Run one of production's processes; options go to granian or Celery
simulate, chaos      Try exactly-once under injected faults, or under kill -9, on throw-away servers
failover             Kill a throw-away primary under load, and check its promoted standby
help                 List the other commands, such as migrate and audit
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured

PYTHON_MODULE = [sys.executable, "-P", "-m"]
PROCESSES = {
    # A request that waits for a provider holds a thread but no database connection, so threads are many.
    "web": "granian config.wsgi:application --interface wsgi --blocking-threads 1024 --backlog 4096",
    "worker": "celery --app config.celery worker --pool threads --concurrency 64"
    " --without-gossip --without-mingle --without-heartbeat",
    "beat": "celery --app config.celery beat",
}
NEED_NO_SERVER = {"check", "help", "version", "--version", "--help", "-h"}


def main(home: Path = Path()) -> None:
    """`home` is where the default data folder lies: the checkout, or else the working directory."""
    command, *options = sys.argv[1:] or ["--help"]
    default_data_dir = home / ".sandbox"
    # A checkout is not installed, so the processes started from here must be told where the code is.
    search_path = [str(Path(__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))

    if command in ("-h", "--help"):
        print(__doc__, end="")
    elif command == "up":
        import_module("sandbox.up").main(options, os.environ.get("QUITTANCE_DATA_DIR") or default_data_dir)
    elif command in ("simulate", "chaos", "failover"):
        getattr(import_module("sandbox.trials.cli"), command)(options)
    else:
        try:
            if not any(option.startswith("--settings") for option in options):
                is_production = load_settings(default_data_dir) == "config.settings"
                if is_production and NEED_NO_SERVER.isdisjoint([command, *options]):
                    django.setup()
                    import_module("config.preflight").check_before(command, is_process=command in PROCESSES)
            run(command, options)
        except ImproperlyConfigured as error:
            sys.exit(str(error))


def load_settings(default_data_dir: Path) -> str:
    """Returns the name of their module."""
    data_dir = os.environ.get("QUITTANCE_DATA_DIR")
    if not data_dir and "SECRET_KEY" not in os.environ:
        if not default_data_dir.is_dir():
            raise ImproperlyConfigured("Set the SECRET_KEY environment variable, or start a sandbox with `up`")
        data_dir = str(default_data_dir)
    if data_dir:
        os.environ["QUITTANCE_DATA_DIR"] = os.path.abspath(data_dir)
    os.environ["DJANGO_SETTINGS_MODULE"] = "sandbox.settings" if data_dir else "config.settings"
    return import_module(os.environ["DJANGO_SETTINGS_MODULE"]).__name__  # Django would hide a failure until later.


def run(command: str, options: list[str]) -> None:
    if command in PROCESSES:
        os.execv(sys.executable, [*PYTHON_MODULE, *PROCESSES[command].split(), *options])
    from django.core.management import execute_from_command_line  # Slow to import, so only where needed.

    execute_from_command_line(["quittance", command, *options])


if __name__ == "__main__":
    main()
