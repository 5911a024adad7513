import pytest

from tests.console.staff import Staff


@pytest.fixture
def support(world):
    return Staff("support")


@pytest.fixture
def finance(world):
    return Staff("finance")


@pytest.fixture
def operator(world):
    return Staff("operator")
