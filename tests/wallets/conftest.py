import pytest

from tests.wallets.player import Player


@pytest.fixture
def player(world):
    """Every test that takes it also ends by checking that the history explains the balance."""
    player = Player(world)
    yield player
    player.assert_history_adds_up()
