from datetime import timedelta

from payments.models import Payment, RiskRule
from tests.factories import EndpointFactory, MerchantFactory


def hard_cases(world, staff, name):
    """Some rows for every list, with the states that are hardest to show."""
    MerchantFactory(id=f"other <{name}>_é?#")
    EndpointFactory(url=f"{world.site_url}/nowhere", type_prefixes=["transfer."], active=False)
    RiskRule.objects.create(kind="amount_cap", subject="JPY", limit=10**6)
    world.merchant.settlement_days = 0
    world.merchant.save()
    large = world.pay(80_000)
    staff.open(Payment, large["id"]).click("Refund").confirm()
    world.on(world.hold(5800, currency="JPY"), "captures", 800)
    world.pay(token="tok_needs_action")
    world.pay(token="tok_stolen")
    world.book(token=f"tok_ok_once-{name}", booking=name, check_in=str(world.now.date() + timedelta(days=1)))
    world.post(f"plans/{name}/changes", {"total": 45_000})
    refunded, disputed = world.buy(player=name), world.buy(player=name)
    world.post(f"wallets/{name}/purchases/{refunded['id']}/refund", {"reason": "Mistake"})
    world.spend(700, player=name)
    world.dispute(disputed["payment"], 1000)
    world.post(f"disputes/{world.payment(disputed['payment'])['disputes'][0]['id']}/evidence")
    world.post("payouts", {"merchant": "shop", "amount": 100, "currency": "EUR"})
    world.post("transfers", {"from": "shop", "to": f"other <{name}>_é?#", "amount": 100, "currency": "EUR"})
    world.advance(minutes=2)
