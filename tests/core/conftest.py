import pytest

from config.reference.examples import EXAMPLE_PARAMETERS
from tests.factories import MerchantFactory, PackFactory


@pytest.fixture
def records(world):
    """Real records for requests to name, so that they get past the look-ups."""
    MerchantFactory(id="example"), PackFactory(id="handful")
    world.book(booking="booking-1")
    world.dispute(disputed := world.pay(5000), 100)
    return EXAMPLE_PARAMETERS | {
        "dispute": world.payment(disputed)["disputes"][0]["id"],
        "payment": world.hold(10**6)["id"],
        "purchase": world.buy(player="player-1", pack="handful")["id"],
        "spend": world.spend(1, "player-1")["id"],
    }
