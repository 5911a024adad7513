"""`up`: runs a whole sandbox in the foreground, until it is told to stop or one of its processes fails."""

import argparse
import errno
import os
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests

from config.cli import PYTHON_MODULE
from sandbox import postgres, redis_server
from sandbox.folder import DataFolder, http_url
from sandbox.mark import mark_as_sandbox
from sandbox.processes import LOOPBACK, Child, LaunchError, Supervisor, exit_on_signals, keep_traffic_local

QUITTANCE = [*PYTHON_MODULE, "sandbox.cli"]


def main(arguments: list[str], default_data_dir: Path | str) -> None:
    parser = argparse.ArgumentParser(prog="up", description="Runs a sandbox on loopback, until Ctrl-C.")
    parser.add_argument("--data-dir", metavar="DIR", default=default_data_dir, help="default: %(default)s")
    parser.add_argument("--port", metavar="N", type=int, default=8000, help="default: %(default)s")
    parser.add_argument("--no-demo", action="store_true", help="load no demo data")
    options = parser.parse_args(arguments)
    if not 0 < options.port < 2**16:
        parser.error("--port must be between 1 and 65535")

    exit_on_signals(status=0)
    try:
        run(DataFolder(options.data_dir), port=options.port, demo=not options.no_demo)
    except (LaunchError, OSError) as error:
        sys.exit(str(error))


def run(folder: DataFolder, *, port: int, demo: bool) -> None:
    folder.claim()
    with claim_port(port), Supervisor(folder.logs) as supervisor:
        folder.prepare()
        folder.record(url=http_url(port))
        keep_traffic_local()
        os.environ["QUITTANCE_DATA_DIR"] = str(folder.path)

        say("Starting PostgreSQL and Redis")
        start_servers(supervisor, folder)
        servers = list(supervisor.children)
        os.chdir(folder.path)  # Celery and granian import from the working directory.
        try:
            say("Migrating the database")
            supervisor.run("migrate", [*QUITTANCE, "migrate", "--no-input", "--skip-checks"])
            supervisor.run("prepare", [*QUITTANCE, "prepare_sandbox", "--skip-checks"])
            say("Starting the web server, the worker, beat and the provider simulator")
            start_application(supervisor, folder)
            if demo:
                say("Loading demo data")
                supervisor.start("inventory", [*QUITTANCE, "run_inventory"])
                supervisor.run("demo", [*QUITTANCE, "load_demo"])
            folder.announce_ready()
            say(summary(folder))
            while True:
                supervisor.watch(seconds=0.25)
        finally:
            folder.ready_file.unlink(missing_ok=True)
            # The servers go last, so that work in flight can still commit.
            supervisor.stop([child for child in supervisor.children if child not in servers])


def claim_port(port: int) -> socket.socket:
    """Granian would share its port with a second granian, so a sandbox holds the UDP twin as a lock."""
    deadline = time.monotonic() + 2  # The web server of a run that was just killed needs a moment to go.
    while True:
        try:
            socket.create_server((LOOPBACK, port)).close()
            twin = socket.socket(type=socket.SOCK_DGRAM)
            twin.bind((LOOPBACK, port))
            return twin
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise LaunchError(f"Port {port}: {os.strerror(error.errno or 0)}. Pass another --port.") from error
            time.sleep(0.1)


def start_servers(supervisor: Supervisor, folder: DataFolder) -> None:
    redis_url = os.environ.get("REDIS_URL") or redis_server.start(
        supervisor, port=folder.port("redis"), password=folder.secrets.redis_password
    )
    if not redis_server.answers(redis_url):
        raise LaunchError("The Redis server in REDIS_URL does not answer.")
    database_url = os.environ.get("DATABASE_URL") or postgres.start(
        supervisor, folder.postgres, port=folder.port("postgres"), password=folder.secrets.postgres_password
    )
    mark_as_sandbox(database_url)
    folder.record(database_url=database_url, redis_url=redis_url)


def start_application(supervisor: Supervisor, folder: DataFolder) -> None:
    web, simulator = start_web(supervisor, folder, "--workers=2"), start_simulator(supervisor, folder)
    for name in ("worker", "second-worker"):  # One process can use only one core.
        supervisor.start(name, [*QUITTANCE, "worker", f"--hostname={name}"])
    supervisor.start("beat", [*QUITTANCE, "beat"])
    supervisor.wait_until(lambda: simulator_answers(folder), simulator)
    supervisor.wait_until(lambda: web_answers(folder), web)


def start_web(supervisor: Supervisor, folder: DataFolder, *options: str) -> Child:
    port = urlsplit(folder.addresses["url"]).port
    return supervisor.start("web", [*QUITTANCE, "web", f"--host={LOOPBACK}", f"--port={port}", *options])


def start_simulator(supervisor: Supervisor, folder: DataFolder) -> Child:
    return supervisor.start(
        "simulator",
        [
            *PYTHON_MODULE,
            "sandbox.simulator",
            f"--data-dir={folder.path}",
            f"--port={urlsplit(folder.addresses['simulator_url']).port}",
            f"--webhook-url={folder.addresses['url']}/v1/provider-webhooks",
        ],
        env=os.environ | {"SIMULATOR_SECRET": folder.secrets.simulator_secret},
    )


def web_answers(folder: DataFolder) -> bool:
    return answers(f"{folder.addresses['url']}/v1/sandbox/clock", Authorization=f"Bearer {folder.secrets.api_key}")


def simulator_answers(folder: DataFolder) -> bool:
    return answers(f"{folder.addresses['simulator_url']}/_sim/movements?token=x")


def answers(url: str, **headers: str) -> bool:
    try:
        return requests.get(url, headers=headers, timeout=5).status_code == 200
    except requests.RequestException:
        return False


def summary(folder: DataFolder) -> str:
    url, secrets = folder.addresses["url"], folder.secrets
    return f"""
Quittance is ready. Ctrl-C stops it.

  API        {url}/v1 (browse it at {url}/docs/)
  API key    {secrets.api_key}
  Console    {url}/admin/ (user {secrets.admin_user}, password {secrets.admin_password})
  Simulator  {folder.addresses["simulator_url"]}
  Details    {folder.ready_file}
  Logs       {folder.logs}

export URL={url} KEY={secrets.api_key} SIMULATOR_URL={folder.addresses["simulator_url"]}
"""


def say(message: str) -> None:
    print(message, flush=True)
