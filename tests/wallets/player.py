"""One player's wallet, through the API."""

from datetime import timedelta

from wallets.models import Lot, player_subledger

FIGURES = ("balance", "paid", "free", "parked", "debt")


class Player:
    def __init__(self, world, name="p1"):
        self.world, self.name, self.path = world, name, f"wallets/{name}"

    def buy(self, token="tok_ok", credits=1000, price=1000, bonus=0):
        return self.world.buy(token, self.name, credits=credits, prices={"EUR": price}, bonus_credits=bonus)

    def grant(self, credits, **lifetime):
        expiry = {"expires_at": (self.world.now + timedelta(**lifetime)).isoformat()} if lifetime else {}
        return self.world.grant(credits, self.name, **expiry)

    def spend(self, price, **options):
        return self.world.spend(price, self.name, **options)

    def report(self, spend, result, key=""):
        return self.world.post(f"{self.path}/spends/{spend['id']}/delivery", {"result": result}, key=key)

    def refund_item(self, spend, key="", **more):
        return self.world.post(f"{self.path}/spends/{spend['id']}/refund", {"reason": "mistake"} | more, key=key)

    def refund_card(self, purchase, key="", **more):
        return self.world.post(f"{self.path}/purchases/{purchase['id']}/refund", {"reason": "regret"} | more, key=key)

    def charge_back(self, purchase, amount=None):
        return self.world.dispute(purchase["payment"], amount or purchase["amount"])

    def refund_at_dashboard(self, purchase, amount):
        reference = self.world.payment(purchase["payment"])["provider_reference"]
        self.world.sim("refunds", provider_reference=reference, amount=amount)
        self.world.advance(seconds=2)

    def freeze(self, frozen=True):
        return self.world.post(f"{self.path}/freeze", {"frozen": frozen, "reason": "fraud check"})

    def purchase(self, purchase):
        return self.world.get(f"{self.path}/purchases/{purchase['id']}")

    @property
    def wallet(self):
        return self.world.wallet(self.name)

    @property
    def holds(self):
        """The figures that are not zero, so that a comparison checks all four."""
        wallet = self.wallet
        return {name: wallet[name] for name in FIGURES[1:] if wallet[name]}

    @property
    def lots(self):
        """What remains of each, oldest first."""
        return [lot.remaining for lot in Lot.within(player_subledger(self.name).id).order_by("id")]

    def history(self, limit=100):
        """Oldest first."""
        return self.world.all_pages(f"{self.path}/history?limit={limit}")[::-1]

    def assert_history_adds_up(self):
        if (wallet := self.wallet).http == 404:
            return
        last = dict.fromkeys(FIGURES, 0)
        for line in self.history():
            assert line["balance"] == last["balance"] + line["amount"] == line["paid"] + line["free"] - line["debt"]
            assert min(line[name] for name in FIGURES[1:]) >= 0
            last = line
        assert tuple(last[name] for name in FIGURES) == wallet.pick(*FIGURES)
