"""`./dev test`: runs pytest on DATABASE_URL and REDIS_URL, with a throw-away server for one left unset."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from sandbox import postgres, redis_server
from sandbox.processes import LaunchError, Supervisor, exit_on_signals, free_port


def run_pytest(arguments: list[str]) -> int:
    environment = dict(os.environ)
    for name in ("DJANGO_SETTINGS_MODULE", "QUITTANCE_DATA_DIR"):
        environment.pop(name, None)  # The tests have settings and a data folder of their own.
    with (
        tempfile.TemporaryDirectory(prefix="quittance-test-") as folder,
        Supervisor(Path(folder)) as servers,
    ):
        if not environment.get("REDIS_URL"):
            environment["REDIS_URL"] = redis_server.start(servers, port=free_port(), password=secrets.token_hex())
        if not environment.get("DATABASE_URL"):
            environment["DATABASE_URL"] = postgres.start(
                servers, Path(folder, "postgres"), port=free_port(), password=secrets.token_hex()
            )
        pytest = subprocess.Popen([sys.executable, "-P", "-m", "pytest", *arguments], env=environment)
        # Ctrl-C reaches pytest too, which needs the servers until it has cleaned up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return pytest.wait()
        finally:
            pytest.kill()


if __name__ == "__main__":
    exit_on_signals(status=1)
    try:
        sys.exit(run_pytest(sys.argv[1:]))
    except LaunchError as error:
        sys.exit(str(error))
