from wallets.models import Purchase, Spend


def test_a_wallet_explains_its_debt_until_a_purchase_repays_it(world, support):
    purchase = world.buy()
    world.spend(700)
    world.dispute(purchase["payment"], 1000)
    page = support.find("p1")
    assert "Blocked by a debt of 700 credits" in page
    assert "Spend sword Pending -700 300 300 0 0 0" in page

    world.buy()
    assert "The player can spend 300 credits" in support.find("p1")


def test_a_long_history_goes_on_with_its_running_balance(world, support):
    world.grant(100)
    orders = [{"player": "p1", "item": "arrow", "expected_price": 1, "idempotency_key": str(n)} for n in range(30)]
    world.post("spends/batch", {"spends": orders})
    older = support.find("p1").click("Older")
    assert "-1 95 0 95" in older
    assert "Grant +100 100" in older
    assert older.href("Older") is None


def test_a_refund_stops_and_shows_the_new_figure_if_the_player_spends_first(world, support):
    purchase = world.buy()
    world.spend(400)
    form = support.open(Purchase, purchase["id"]).click("Refund to card")
    assert "Refunds 6.00 EUR to the card, and removes 600 paid credits." in form

    world.spend(100)
    stale = form.submit()
    assert ("This changed" in stale, "Refunds 5.00 EUR" in stale, len(world.moved())) == (True, True, 1)
    assert "5.00 EUR Succeeded Sent to the bank" in stale.submit()
    assert (world.moved()[1:], world.wallet()["balance"]) == ([("refund", 500)], 0)


def test_checking_with_the_provider_twice_credits_once(world, support, provider):
    world.sim("faults", webhook_drop_rate=1)
    page = support.open(Purchase, world.buy("tok_lost_reply")["id"])
    assert "Waiting for the provider's answer" in page
    first, second = page.click("Check with provider"), page.click("Check with provider")
    assert "Paid and credited" in first.confirm()
    assert "This has its outcome already" in second.confirm()
    assert (world.wallet()["balance"], len(world.moved())) == (1000, 1)


def test_an_undelivered_spend_is_listed_resent_and_refunded(world, support):
    world.grant(100)
    spend = world.spend(30)
    world.advance(minutes=61)
    assert "Undelivered spends 1 oldest 1 hour" in support.open("/admin/")
    page = support.open(Spend).click("Undelivered spends").click("sword")
    for _ in range(2):
        page = page.click("Resend delivery").confirm()
    assert {event["data"]["id"] for event in world.events("spend.")} == {spend["id"]}
    assert (len(world.events("spend.undelivered")), world.wallet()["balance"]) == (3, 70)

    page.click("Refund credits").confirm()
    assert world.wallet()["balance"] == 100


def test_a_frozen_wallet_refuses_spends_and_takes_refunds(world, support):
    world.grant(100)
    spend = world.spend(30)
    assert "Frozen by staff" in support.find("p1").click("Freeze").confirm()
    assert world.spend(1)["code"] == "wallet_blocked"
    support.find(spend["id"]).click("Refund credits").confirm()
    support.find("p1").click("Unfreeze").confirm()
    assert world.spend(100).http == 201


def test_a_grant_needs_a_ticket(world, support):
    world.grant(1)
    assert "This field is required" in support.find("p1").click("Grant credits").confirm(credits=5)
    assert world.wallet()["balance"] == 1
