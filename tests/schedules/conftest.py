import pytest
from msgspec.structs import replace

from sandbox.simulator import tokens


@pytest.fixture
def card_that(monkeypatch):
    """Gives one of the simulator's cards a further trait, for one test."""

    def alter(token, **traits):
        monkeypatch.setitem(tokens.CARDS, token, replace(tokens.CARDS[token], **traits))
        return token

    return alter
