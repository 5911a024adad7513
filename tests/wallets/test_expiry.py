from datetime import timedelta

from ledger.models import Entry
from wallets import lots


def expired():
    return list(Entry.objects.filter(account="expired").order_by("id").values_list("amount", flat=True))


def test_the_job_books_what_is_left_of_a_lot_when_it_lapses(world, player):
    player.grant(100, days=1)
    player.grant(50, days=3)
    player.spend(70)
    world.advance(days=2)
    assert expired() == [30]
    assert [event["data"]["credits"] for event in world.events("credits.expired")] == [30]
    assert player.holds == {"free": 50}


def test_lapsed_credits_cannot_be_spent_or_seen_while_the_job_is_late(world, player):
    player.buy(credits=50)
    player.grant(100, hours=1)
    world.set_clock(world.now + timedelta(hours=2))
    assert player.spend(51)["code"] == "insufficient_credits"
    assert (player.spend(20)["balance"], expired()) == (30, [])
    assert (player.holds, expired()) == ({"paid": 30}, [100])


def test_a_spend_between_the_jobs_read_and_its_write_costs_no_paid_credits(world, player, monkeypatch):
    player.buy(credits=500)
    player.grant(100, hours=1)
    in_time, too_late = world.now, world.now + timedelta(hours=2)
    expire = lots.expire

    def spend_first(*wallet):
        world.set_clock(in_time)  # The spend read the clock before the lot lapsed.
        assert player.spend(70).http == 201
        world.set_clock(too_late)
        return expire(*wallet)

    monkeypatch.setattr(lots, "expire", spend_first)
    world.set_clock(too_late)
    world.run_job("expire_lots")
    assert (expired(), player.lots) == ([30], [500, 0])


def test_credits_refunded_into_a_lapsed_lot_lapse_too(world, player):
    player.buy(credits=500)
    player.grant(100, days=1)
    spent = player.spend(150)
    world.advance(days=2)
    player.refund_item(spent)
    assert (expired(), player.holds) == ([100], {"paid": 500})


def test_a_grant_cannot_expire_in_the_past_or_at_no_certain_time(world, player):
    for expires_at in (world.now.isoformat(), "2030-01-01T00:00:00", "9999-12-31T23:59:59-12:00"):
        assert world.grant(5, expires_at=expires_at).pick("code", "field") == ("invalid", "expires_at")
    assert player.wallet.http == 404
