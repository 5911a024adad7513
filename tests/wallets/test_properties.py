"""Everything at once, under faults. The seed picks the actions; the threads' order is the machine's.

For a longer run: WALLET_SEEDS=40 WALLET_ROUNDS=30 ./dev test tests/wallets/test_properties.py
"""

import os
import random
from collections import Counter
from datetime import datetime
from functools import partial

import pytest
import requests
from django.conf import settings

from core.invariants import run_checks
from sandbox.simulator.records import INCOMING
from tests.factories import PackFactory
from tests.wallets.player import Player
from tests.world import at_once

SEEDS, ROUNDS = int(os.environ.get("WALLET_SEEDS", 1)), int(os.environ.get("WALLET_ROUNDS", 10))
CREDITS, BONUS, PRICE = 200, 30, 1000
TOKENS = ["tok_ok"] * 4 + ["tok_declined", "tok_lost_reply", "tok_refund_fails", "tok_capture_fails", "tok_recaptured"]


class Gamer(Player):
    """Acts at random, and remembers only what the API told it."""

    def __init__(self, world, name, chance):
        super().__init__(world, name)
        self.chance, self.pack = chance, PackFactory(credits=CREDITS, bonus_credits=BONUS, prices={"EUR": PRICE}).id
        self.purchases, self.grants, self.spends, self.disputes = {}, [], [], []

    def next_action(self):
        pick, number = self.chance.choice, self.chance.randint
        token, provider = f"{pick(TOKENS)}-{number(0, 10**9)}", pick(["stripe", "adyen"])
        actions = [
            partial(self.buy_with, {"token": token, "provider": provider}),
            partial(self.keep, self.grants, partial(self.grant, number(1, 80), hours=pick([5, 40, 10_000]))),
            *[partial(self.keep, self.spends, partial(self.spend, number(1, 150)))] * 3,
        ]
        if self.spends:
            actions += [partial(self.refund_item, pick(self.spends)), partial(self.report, pick(self.spends), "failed")]
        if self.purchases:
            purchase = self.purchases[pick(sorted(self.purchases))]
            actions += [
                partial(self.refund_card, purchase),
                partial(self.take_money, "disputes", purchase, pick([PRICE, number(1, PRICE)])),
                partial(self.take_money, pick(["disputes", "refunds"]), purchase, number(1, PRICE // 2)),
            ]
        if self.disputes:
            actions.append(partial(self.at_bank, f"disputes/{pick(self.disputes)}", result=pick(["won", "lost"])))
        return pick(actions)

    def keep(self, records, call):
        if (reply := call()).http == 201:
            records.append(reply)
        return reply

    def buy_with(self, card):
        reply = self.world.post(f"{self.path}/purchases", {"pack": self.pack, "currency": "EUR", "card": card})
        self.purchases[card["token"]] = reply
        return reply

    def take_money(self, way, purchase, amount):
        reference = self.world.payment(purchase["payment"])["provider_reference"]
        if (taken := self.at_bank(way, provider_reference=reference, amount=amount)) and way == "disputes":
            self.disputes.append(taken)

    def at_bank(self, path, **body):
        """The provider may refuse, say because nothing is captured."""
        reply = requests.post(f"{settings.SIMULATOR_URL}/_sim/{path}", json=body, timeout=60)
        assert reply.status_code < 500
        self.world.sim("tick")
        return reply.json().get("id")

    def credits_paid_for(self):
        """By the providers' record alone, for each card that was charged."""
        kept = Counter()
        for token in self.purchases:
            for kind, amount in self.world.moved(token):
                kept[token] += amount if kind in INCOMING else -amount
        return {token: max(amount, 0) * CREDITS // PRICE for token, amount in kept.items()}

    def assert_agrees_with_providers(self):
        """With every item given back, only what was paid for or granted may be left."""
        paid_for = self.credits_paid_for()
        for token, purchase in self.purchases.items():
            shown = self.purchase(purchase)
            assert (shown["status"] == "failed") == (token not in paid_for)
            assert shown["refund_offer"]["credits"] == paid_for.get(token, 0)
        wallet = Counter(self.holds)
        assert (wallet["paid"], wallet["parked"], wallet["debt"]) == (sum(paid_for.values()), 0, 0)

        now = self.world.now
        granted = sum(grant["credits"] for grant in self.grants if datetime.fromisoformat(grant["expires_at"]) > now)
        untouched = list(paid_for.values()).count(CREDITS)
        assert BONUS * untouched <= wallet["free"] - granted <= BONUS * len(paid_for)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_whatever_happens_at_once_the_credits_follow_the_money(world, seed):
    chance = random.Random(seed)
    gamers = [Gamer(world, name, chance) for name in ("ana", "bo")]
    for gamer in gamers:
        gamer.buy_with({"token": f"tok_ok-{gamer.name}"})
    world.sim("faults", lost_reply_rate=0.1, webhook_duplicate_rate=0.2, webhook_reorder_rate=0.2, seed=seed)

    for _ in range(ROUNDS):
        actions = [chance.choice(gamers).next_action() for _ in range(6)]
        replies = at_once(*actions, lambda: world.run_job("expire_lots"))
        assert all(reply.http in (200, 201, 409) for reply in replies if isinstance(reply, dict))
        assert not any(run_checks().values())
        world.advance(minutes=chance.choice([1, 30, 600]))

    world.sim("faults")
    world.advance(days=3)
    for gamer in gamers:
        for spent in gamer.spends:
            gamer.refund_item(spent)
        gamer.assert_agrees_with_providers()
        gamer.assert_history_adds_up()
