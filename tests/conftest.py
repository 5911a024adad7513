import os

import pytest
from django.conf import settings
from django.test.utils import setup_databases, teardown_databases
from pytest_django.live_server_helper import LiveServer

from core.db.citus import is_distributed
from payments.routing import adapter
from sandbox import cluster
from sandbox.folder import DataFolder
from sandbox.simulator.credentials import provider_settings
from sandbox.simulator.thread import running
from tests.world import World


@pytest.fixture(scope="session")
def database(django_db_blocker):
    """pytest-django's own fixtures end each test with a truncate, which the ledger refuses."""
    with django_db_blocker.unblock():
        made = setup_databases(verbosity=0, interactive=False, serialized_aliases=set())
        with cluster.spread_like(os.environ["DATABASE_URL"]):
            yield
        teardown_databases(made, verbosity=0)


@pytest.fixture(scope="session")
def site_url(database):
    """The project served over HTTP, with the provider simulator sending it webhooks."""
    server = LiveServer("127.0.0.1")
    secret = DataFolder(settings.SANDBOX_DIR).secrets.simulator_secret
    with running(settings.SANDBOX_DIR, secret, f"{server.url}/v1/provider-webhooks") as simulator_url:
        settings.SIMULATOR_URL = simulator_url
        settings.PROVIDERS = provider_settings(secret, simulator_url)
        adapter.cache_clear()
        yield server.url
    server.stop()


@pytest.fixture
def world(site_url):
    """An empty Quittance. Transactions really commit, and every test ends with an audit."""
    world = World(site_url)
    yield world
    if world.audit_at_end:
        world.assert_sound()


@pytest.fixture(params=["stripe", "adyen"])
def provider(request, world):
    """Runs the test on each provider."""
    world.provider = request.param
    return request.param


@pytest.fixture
def quiet_world(site_url):
    """For a case that writes nothing, and so needs no audit."""
    return World(site_url)


@pytest.fixture
def on_one_server(database):
    """For a case that reads the server's own statistics, or makes a schema that Citus would refuse."""
    if is_distributed():
        pytest.skip("It needs one PostgreSQL")
