from console.kit.display import url_of
from payments.models import Merchant, Payment
from schedules.models import Plan
from wallets.models import Purchase, Spend, Wallet


def test_whatever_a_caller_reads_out_opens_its_page(world, support):
    payment = world.pay(reference="Order 77", key="Pay-Key")
    world.on(payment, "refunds", 100, key="Refund-Key")
    dispute = world.dispute(payment, 900)
    plan = world.book(booking="Bk-Ünal", key="Bk-Ünal".encode("ascii", "ignore").decode())
    purchase = world.buy(player="Player One", key="Buy-Key")
    spend = world.spend(10, player="Player One", key="Spend-Key")
    grant = world.grant(5, player="Player One")
    paid = Payment.with_id(payment["id"]).get()
    pages = {
        url_of(Payment, paid.pk): [
            *(payment["id"], paid.pk.hex, "Order 77", "Pay-Key", "Refund-Key", dispute),
            *(paid.provider_reference, paid.charge_reference),
        ],
        url_of(Plan, plan["id"]): ["Bk-Ünal", "Bk-nal", plan["charges"][1]["id"]],
        url_of(Wallet, Wallet.objects.get().pk): ["Player One", "Player   One", grant["id"]],
        url_of(Purchase, purchase["id"]): [purchase["id"], "Buy-Key"],
        url_of(Spend, spend["id"]): [spend["id"], "Spend-Key", "Spend - Key"],
        url_of(Merchant, "shop"): ["shop"],
    }
    for url, texts in pages.items():
        for text in texts:
            assert support.find(f"  {text.swapcase().replace('ü', 'Ü')}\t").url == url, text


def test_several_hits_are_listed(world, support):
    world.book(booking="same")
    world.grant(5, player="SAME")
    results = support.find("Same")
    assert "Part 2" in results.click("same")
    assert "can spend 5 credits" in results.click("SAME")


def test_the_key_of_a_refused_request_says_why(world, support):
    world.grant(5)
    world.spend(10, key="too-dear")
    page = support.find("TOO-DEAR")
    assert "Refused, and nothing moved. The wallet does not hold enough credits." in page
    assert "can spend 5 credits" in page.click("p1")


def test_odd_text_finds_nothing(world, support):
    world.pay()
    for text in ("%", "' OR 1=1 --", "a\0b", "<b>x</b>", "x" * 5000, "evt_" + "9" * 40, "0" * 32):
        page = support.find(text)
        assert (page.http, "Nothing matches" in page, "<b>x" in page.html) == (200, True, False)
