import pytest


@pytest.fixture
def world(world):
    world.idle_jobs = ()
    return world
