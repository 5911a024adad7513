"""usage: quittance COMMAND [options]

up                   Run a sandbox, with its own PostgreSQL, Redis and provider simulator
web, worker, beat    Run one of production's processes; options go to granian or Celery
simulate, chaos      Try exactly-once under injected faults, or under kill -9, on throw-away servers
failover             Kill a throw-away primary under load, and check its promoted standby
help                 List the other commands, such as migrate and audit
"""

# This chooses between a sandbox and production, so it stands above both. Production loads no other sandbox module.

import os
import sys
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from config import cli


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
        from sandbox import up

        up.main(options, os.environ.get("QUITTANCE_DATA_DIR") or default_data_dir)
    elif command in ("simulate", "chaos", "failover"):
        from sandbox.trials import cli as trials

        getattr(trials, command)(options)
    else:
        try:
            if any(option.startswith("--settings") for option in options) or use_sandbox(default_data_dir):
                cli.run(command, options)
            else:
                cli.run_in_production(command, options)
        except ImproperlyConfigured as error:
            sys.exit(str(error))


def use_sandbox(default_data_dir: Path) -> bool:
    """Loads a sandbox's settings, unless the environment is production's."""
    data_dir = os.environ.get("QUITTANCE_DATA_DIR")
    if not data_dir and "SECRET_KEY" in os.environ:
        return False
    if not data_dir and not default_data_dir.is_dir():
        raise ImproperlyConfigured("Set the SECRET_KEY environment variable, or start a sandbox with `up`")
    os.environ["QUITTANCE_DATA_DIR"] = os.path.abspath(data_dir or default_data_dir)
    os.environ["DJANGO_SETTINGS_MODULE"] = "sandbox.settings"
    import sandbox.settings  # noqa: F401  Django would hide a failure until later.

    return True


if __name__ == "__main__":
    main()
