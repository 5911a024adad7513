"""A private PostgreSQL, reached only by password over loopback TCP."""

import os
import pwd
import shutil
import signal
from pathlib import Path
from typing import Any

import psycopg

from sandbox import binaries
from sandbox.processes import LOOPBACK, LaunchError, Supervisor, take_lock

OLDEST_MAJOR = 15
INSTALLED_MAJOR = 17
NAME = "quittance"  # Of both the role and the database.
# PostgreSQL refuses to run as root. No account has this ID, so no local user shares the server's rights.
SERVER_UID = 65_432


def start(supervisor: Supervisor, folder: Path, *, port: int, password: str) -> str:
    """Starts the server whose data is in `folder`, making it if need be, and returns its URL."""
    folder.mkdir(mode=0o700, exist_ok=True)
    programs = _find_programs(folder / "data")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Every process of the server inherits this lock, so whoever holds it knows that none is left.
        if not take_lock(descriptor, patience_seconds=30):
            raise LaunchError(f"A PostgreSQL server is still running in {folder}. Stop it first.")
        (folder / "data" / "postmaster.pid").unlink(missing_ok=True)
        if not (folder / "data").exists():
            _create_cluster(supervisor, programs, folder, descriptor, password)
        _hand_over(folder, SERVER_UID)
        settings = {
            "listen_addresses": LOOPBACK,
            "port": port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "shared_buffers": "512MB",
            "max_wal_size": "2GB",
            "random_page_cost": 1.1,
            "jit": "off",  # Compiling takes longer than any of these queries does.
            "timezone": "UTC",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        server = supervisor.start(
            "postgres",
            [programs / "postgres", "-D", _as_the_server_sees(folder, descriptor) / "data", *options],
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave.
            kill_signal=signal.SIGQUIT,  # SIGKILL would leak its shared memory.
            pass_fds=[descriptor],
            **_run_as(SERVER_UID),
        )
    finally:
        os.close(descriptor)
    server_url = f"postgresql://{NAME}:{password}@{LOOPBACK}:{port}"
    supervisor.wait_until(lambda: _ensure_database(server_url), server)
    return f"{server_url}/{NAME}"


def _find_programs(cluster: Path) -> Path:
    """A cluster can only be opened by the major version that made it."""
    needed = int((cluster / "PG_VERSION").read_text()) if cluster.exists() else None
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), reverse=True)
    for server in map(Path.resolve, binaries.on_path("postgres") + debians):
        major = binaries.major_version(server, **_run_as(SERVER_UID)) or 0
        suits = major == needed if needed else major >= OLDEST_MAJOR
        if suits and binaries.major_version(server.with_name("initdb"), **_run_as(SERVER_UID)) == major:
            return server.parent
    return binaries.from_conda_forge("postgresql", needed or INSTALLED_MAJOR)


def _create_cluster(supervisor: Supervisor, programs: Path, folder: Path, descriptor: int, password: str) -> None:
    """Builds under another name, so that an interrupted start leaves no half-made cluster."""
    shutil.rmtree(folder / "draft", ignore_errors=True)
    (folder / "password").write_text(password)
    uid = pwd.getpwnam("nobody").pw_uid if _is_root() else os.geteuid()  # initdb insists on an account.
    _hand_over(folder, uid)
    seen = _as_the_server_sees(folder, descriptor)
    options = [f"--username={NAME}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
    supervisor.run(
        "initdb",
        [programs / "initdb", *options, "--pwfile", seen / "password", seen / "draft"],
        pass_fds=[descriptor],
        **_run_as(uid),
    )
    (folder / "password").unlink()
    (folder / "draft").rename(folder / "data")


def _ensure_database(server_url: str) -> bool:
    """False while the server is still starting."""
    try:
        connection = psycopg.connect(f"{server_url}/postgres", autocommit=True, connect_timeout=5)
    except psycopg.OperationalError:
        return False
    with connection:
        if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [NAME]).fetchone():
            connection.execute(f"CREATE DATABASE {NAME}")
    return True


def _is_root() -> bool:
    return os.geteuid() == 0


def _run_as(uid: int) -> dict[str, Any]:
    account = {"user": uid, "group": uid, "extra_groups": []} if _is_root() else {}
    return {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, **account}


def _hand_over(folder: Path, uid: int) -> None:
    if _is_root() and folder.stat().st_uid != uid:
        for path in [*folder.rglob("*"), folder]:  # The folder goes last, as the sign that all is done.
            os.lchown(path, uid, uid)


def _as_the_server_sees(folder: Path, descriptor: int) -> Path:
    """An inherited descriptor leads the server to its folder, past parents that only root may enter."""
    return Path(f"/proc/self/fd/{descriptor}") if _is_root() else folder
