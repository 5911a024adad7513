"""Throw-away databases on a Citus cluster, for the tests and the simulation."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import psycopg
from django.core.management import call_command
from django.db import connection
from psycopg.conninfo import make_conninfo

SHARDS = 4
NODES = "SELECT nodename, nodeport, groupid = 0 FROM pg_dist_node WHERE noderole = 'primary' ORDER BY groupid"


def run(address: str, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    with psycopg.connect(address, autocommit=True) as session:
        cursor = session.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def new_database(url: str) -> Iterator[str]:
    """Yields the URL of an empty database beside the one at `url`."""
    name = f"trial_quittance_{os.getpid()}"
    run(url, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(url)._replace(path=name).geturl()
    finally:
        run(url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def spread_like(url: str) -> Iterator[None]:
    """Distributes Django's database over the Citus nodes, if any, of the one at `url`, which shares its server."""
    database = connection.settings_dict["NAME"]
    nodes = run(url, NODES) if run(url, "SELECT 1 FROM pg_extension WHERE extname = 'citus'") else []
    workers = [make_conninfo(url, host=host, port=port) for host, port, is_coordinator in nodes if not is_coordinator]
    try:
        for worker in workers:
            run(worker, f"CREATE DATABASE {database}")
        for host, port, is_coordinator in nodes:
            run(make_conninfo(url, host=host, port=port, dbname=database), "CREATE EXTENSION citus")
            join = "citus_set_coordinator_host" if is_coordinator else "citus_add_node"
            run(make_conninfo(url, dbname=database), f"SELECT {join}(%s, %s)", host, port)
        if nodes:
            call_command("distribute", shards=SHARDS)
            connection.close()
            connection.pool.drain()  # type: ignore[attr-defined]
        yield
    finally:
        for worker in workers:
            run(worker, f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
