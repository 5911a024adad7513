from functools import partial

from django.db import DataError

from core.db.merging import run_with_bisect
from wallets.api.spends import SpendRequest, _spend_singly
from wallets.spends import Order


def test_a_broken_spend_costs_its_neighbours_no_tokens(world, player, settings):
    settings.PLAYER_SPENDS_PER_SECOND, settings.PLAYER_SPEND_BURST = 0.01, 8
    player.grant(100)
    healthy = [SpendRequest(world.client.pk, [Order("p1", "sword", 1, key)]) for key in "abcdefg"]
    broken = SpendRequest(world.client.pk, [Order("p2", "sword", 2**63, "too big for PostgreSQL")])

    *answers, error = run_with_bisect(partial(_spend_singly, wait=False), [*healthy, broken])

    assert isinstance(error, DataError)
    assert [answer.outcome.balance for answer in answers] == [99, 98, 97, 96, 95, 94, 93]
    assert [player.spend(1).http for _ in range(2)] == [201, 429]
