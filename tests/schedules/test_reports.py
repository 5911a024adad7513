def table(world, path, *columns):
    return [tuple(row[name] for name in columns) for row in world.all_pages(path)]


def test_prepayments_are_by_month_of_check_in_as_the_plans_stood_then(world):
    for booking, check_in in (("begun", "2027-01-20"), ("moved", "2027-03-05"), ("kept", "2027-03-20")):
        world.book(booking=booking, check_in=check_in)
    world.book(booking="cancelled", check_in="2027-03-20")
    world.post("plans/cancelled/cancel")
    world.advance(to="2027-02-02T00:00:00Z")
    world.post("plans/moved/changes", {"check_in": "2027-04-05"})
    world.book(booking="later", total=1000, check_in="2027-03-20")

    columns = "check_in_month", "bookings", "held"
    assert table(world, "reports/prepayments?as_of=2027-01-31", *columns) == [("2027-03", 2, 40_000)]
    assert table(world, "reports/prepayments", *columns) == [("2027-03", 2, 20_500), ("2027-04", 1, 20_000)]
    [january] = world.all_pages("reports/prepayments?as_of=2027-01-31")
    assert table(world, january["links"]["held"] + "&limit=1", "booking") == [("moved",), ("kept",)]


def test_upcoming_charges_are_summed_by_day_and_currency(world):
    for booking, currency, check_in in (("a", "EUR", "01-20"), ("b", "EUR", "01-20"), ("c", "JPY", "03-20")):
        world.book(booking=booking, currency=currency, check_in=f"2027-{check_in}")

    [row] = world.all_pages("reports/upcoming-charges")
    assert (row["day"], row["charges"], row["amount"]) == ("2027-01-18", 2, 40_000)
    assert sorted(table(world, row["links"]["amount"], "booking")) == [("a",), ("b",)]
    assert table(world, "reports/upcoming-charges?to=2027-12-31&currency=JPY", "day") == [("2027-03-18",)]


def test_failed_charges_are_listed_with_their_age(world):
    halves = [{"percent": "50", "at": "booking"}, {"percent": "50", "days_before_check_in": 29}]
    world.book(token="tok_ok_once", booking="=b1", parts=halves)
    world.book(token="tok_declined", booking="never booked")
    world.advance(days=4, hours=12)

    [row] = world.download("reports/failed-charges.csv")
    assert (row["booking"], row["amount"], row["days_overdue"]) == ("'=b1", "200.00", "3")
    world.post("plans/=b1/cancel")
    assert table(world, "reports/failed-charges", "booking") == []


def test_a_month_end_keeps_its_failed_and_upcoming_charges_whatever_happens_later(world):
    world.set_clock(world.now.replace(day=30))
    world.book(token="tok_ok_once", booking="failed", check_in="2027-02-02")
    world.book(booking="coming", total=1000, check_in="2027-02-12")
    assert world.get("reports/failed-charges?month_end=2027-01")["field"] == "month_end"
    world.advance(to="2027-02-01T01:00:00Z")
    world.post("plans/failed/changes", {"card": world.card()})
    world.post("plans/coming/changes", {"total": 2000})

    assert table(world, "reports/failed-charges", "booking") == []
    assert table(world, "reports/failed-charges?month_end=2027-01", "booking", "amount") == [("failed", 20_000)]
    assert table(world, "reports/upcoming-charges?month_end=2027-01", "day", "amount") == [("2027-02-10", 500)]
    assert table(world, "reports/upcoming-charges?month_end=2027-01&currency=JPY", "day") == []
