"""Kills a primary under spend load, promotes its standby, and looks for every acknowledged spend there."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event
from urllib.parse import urlsplit

import requests
from django.core.management import call_command
from django.db import connection

from sandbox import postgres, up
from sandbox.client import SandboxClient
from sandbox.cluster import run
from sandbox.folder import DataFolder
from sandbox.processes import LOOPBACK, Child, LaunchError, Supervisor, free_port
from sandbox.up import say

CLIENTS = 8
PLAYERS = 64
CUT_OFF_SECONDS = 1
PATIENCE_SECONDS = 60


class Load:
    """Clients that each repeat a spend until it is acknowledged, and never after."""

    def __init__(self) -> None:
        self.acknowledged: list[str] = []
        self.repeats = 0
        self.stop = Event()
        client = SandboxClient()
        for player in range(PLAYERS):
            client.post(f"wallets/p{player}/grants", credits=10**9, reason="trial")

    def keep_spending(self, number: int) -> None:
        client = SandboxClient()
        for turn in count(number, CLIENTS):
            if self.stop.is_set():
                return
            self.acknowledged.append(self._spend(client, turn))

    def _spend(self, client: SandboxClient, turn: int) -> str:
        path, deadline = f"wallets/p{turn % PLAYERS}/spends", time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return client.post(path, f"k{turn}", item="sword", expected_price=1)["id"]
            except requests.RequestException as error:
                if time.monotonic() > deadline:
                    raise LaunchError(f"A spend still failed after {PATIENCE_SECONDS} seconds: {error}") from error
                self.repeats += 1
                time.sleep(0.1)


def drill(folder: DataFolder, supervisor: Supervisor, *, spends: int, synchronous: bool) -> list[str]:
    """`spends` are made on each server. Returns the findings."""
    call_command("prepare_sandbox")
    connection.close()
    os.chdir(folder.path)  # granian imports from the working directory.
    with Supervisor(folder.logs / "standby") as standbys:
        primary_url = folder.addresses["database_url"]
        standby_url = _start_standby(folder, supervisor, standbys, synchronous=synchronous)
        both = standby_url.replace("@", f"@{LOOPBACK}:{urlsplit(primary_url).port},")
        folder.record(database_url=f"{both}?target_session_attrs=read-write")
        web = up.start_web(supervisor, folder)
        supervisor.wait_until(lambda: up.web_answers(folder), web)
        load = Load()

        def wait_for_spends(more: int) -> None:
            wanted = len(load.acknowledged) + more
            supervisor.wait_until(lambda: len(load.acknowledged) >= wanted, web)

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(load.keep_spending, number) for number in range(CLIENTS)]
            try:
                wait_for_spends(spends)
                # As when a machine's network fails first. Without this, loopback is too quick to lose anything.
                run(standby_url, "ALTER SYSTEM SET primary_conninfo = ''")
                run(standby_url, "SELECT pg_reload_conf()")
                time.sleep(CUT_OFF_SECONDS)
                os.killpg(_postgres(supervisor).watchdog.pid, signal.SIGKILL)
                killed_at, before = time.monotonic(), len(load.acknowledged)
                supervisor.stop([_postgres(supervisor)])
                say(f"Killed the primary after {before:,} acknowledged spends")
                run(standby_url, "SELECT pg_promote()")
                wait_for_spends(1)
                say(f"Promoted the standby. Spends went on {time.monotonic() - killed_at:.1f} s after the kill")
                wait_for_spends(spends)
            finally:
                load.stop.set()
        for client in clients:
            client.result()
        return _judge(load, standby_url, supervisor)


def _postgres(supervisor: Supervisor) -> Child:
    return next(child for child in supervisor.children if child.name == "postgres")


def _start_standby(folder: DataFolder, supervisor: Supervisor, standbys: Supervisor, *, synchronous: bool) -> str:
    """From a copy of the stopped primary's files."""
    primary_url, password = folder.addresses["database_url"], folder.secrets.postgres_password
    run(primary_url, "CHECKPOINT")  # So that it stops at once.
    supervisor.stop([_postgres(supervisor)])
    copy = shutil.copytree(folder.postgres, folder.path / "standby")
    (copy / "data" / "standby.signal").touch()
    (copy / "data" / "postgresql.auto.conf").write_text(f"primary_conninfo = '{primary_url}'\n")
    postgres.start(supervisor, folder.postgres, port=urlsplit(primary_url).port or 0, password=password)
    standby_url = postgres.start(standbys, copy, port=free_port(), password=password)
    if synchronous:
        run(primary_url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        run(primary_url, "SELECT pg_reload_conf()")
    wanted = ("streaming", "sync" if synchronous else "async")
    standbys.wait_until(
        lambda: wanted in run(primary_url, "SELECT state, sync_state FROM pg_stat_replication"), _postgres(standbys)
    )
    return standby_url


def _judge(load: Load, url: str, supervisor: Supervisor) -> list[str]:
    debits = dict(run(url, "SELECT cause::text, sum(amount) FROM ledger_entry WHERE account = 'spent' GROUP BY 1"))
    lost = sum(spend not in debits for spend in load.acknowledged)
    doubled = sum(amount != 1 for amount in debits.values())
    unasked = len(debits.keys() - set(load.acknowledged))
    say(f"{len(load.acknowledged):,} spends acknowledged, {load.repeats:,} requests repeated")
    say(f"{lost:,} lost, {doubled:,} debited twice, {unasked:,} debited and never acknowledged")
    findings = ["The standby's spends are not the acknowledged ones."] if lost or doubled or unasked else []
    try:
        supervisor.run("audit", [*up.QUITTANCE, "audit"])
    except LaunchError as error:
        findings.append(str(error))
    return findings
