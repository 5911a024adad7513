"""A throw-away sandbox folder with servers of its own, and Django set up to use it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import django

from sandbox import cluster
from sandbox.folder import DataFolder
from sandbox.processes import LaunchError, Supervisor, exit_on_signals, keep_traffic_local
from sandbox.up import start_servers


@contextmanager
def stage(cluster_url: str = "") -> Iterator[tuple[DataFolder, Supervisor]]:
    """Given a Citus cluster, it makes a database of its own there, and drops it afterwards."""
    exit_on_signals(status=1)
    keep_traffic_local()
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)  # A trial empties and kills its servers, so it never borrows any.
    try:
        with tempfile.TemporaryDirectory(prefix="quittance-trial-") as path:
            folder = DataFolder(path)
            folder.prepare()
            with Supervisor(folder.logs) as supervisor, ExitStack() as borrowed:
                if cluster_url:
                    os.environ["DATABASE_URL"] = borrowed.enter_context(cluster.new_database(cluster_url))
                start_servers(supervisor, folder)
                os.environ.update(QUITTANCE_DATA_DIR=str(folder.path), DJANGO_SETTINGS_MODULE="sandbox.settings")
                django.setup()
                from django.core.management import call_command

                call_command("migrate", verbosity=0)
                if cluster_url:
                    borrowed.enter_context(cluster.spread_like(cluster_url))
                yield folder, supervisor
    except LaunchError as error:
        sys.exit(str(error))
