"""Random plans through random changes, faults and clock moves. `PLAN_SEEDS=200` runs more of them."""

import os
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise

import pytest

from core.invariants import run_checks
from core.jobs import JOBS
from payments.models import Operation
from tests.schedules.helpers import cancel, change, dashboard_refund, parts, refund

GOOD_CARDS = ["tok_ok", "tok_ok_once", "tok_lost_reply", "tok_lost_request", "tok_webhook_first", "tok_pending"]
GOOD_CARDS += ["tok_refund_fails", "tok_capture_fails", "tok_recaptured"]
CARDS = [*GOOD_CARDS, "tok_declined", "tok_retry_twice", "tok_insufficient_funds", "tok_stolen", "tok_needs_action"]
FAULTS = [{"outage": True}, {"lost_reply_rate": 0.6}, {"error_rate": 0.5}, {"rate_limited_rate": 1}]
LARGEST_MINIMUM = 50


@dataclass
class Booking:
    """What the booking service knows by itself, to judge the plan by."""

    name: str
    total: int
    tokens: list = field(default_factory=list)
    given_back: int = 0  # By the API or at a dashboard, beyond what the plan owed.
    keep: int | None = None
    attempts_when_cancelled: int | None = None


def all_attempts(plan):
    return [attempt for charge in plan["charges"] for attempt in charge["attempts"]]


class Run:
    def __init__(self, world, seed):
        self.world, self.dice, self.bookings, self.disputes = world, random.Random(seed), [], []

    def card(self, booking, families):
        self.world.provider = self.dice.choice(["stripe", "adyen"])
        booking.tokens.append(f"{self.dice.choice(families)}-{booking.name}-{len(booking.tokens)}")
        return booking.tokens[-1]

    def day(self):
        return (self.world.now + timedelta(days=self.dice.randint(2, 14))).date().isoformat()

    def book(self):
        dice = self.dice
        booking = Booking(f"b{len(self.bookings)}", dice.choice([dice.randint(50, 300), dice.randint(300, 90_000)]))
        cuts = [0, *sorted(dice.choices(range(101), k=dice.randint(0, 3))), 100]
        reply = self.world.book(
            booking.total,
            self.card(booking, dice.choice([GOOD_CARDS, CARDS])),
            booking=booking.name,
            currency=dice.choice(["EUR", "JPY", "KWD"]),
            check_in=self.day(),
            time_zone=dice.choice(["Europe/Berlin", "Pacific/Auckland", "America/Los_Angeles"]),
            parts=parts(*[(end - start, dice.choice([None, 0, 1, 2, 5, 9])) for start, end in pairwise(cuts)]),
            cancellation_policy=[{"days_before_check_in": dice.randint(0, 6), "refund_percent": dice.randint(0, 100)}],
        )
        assert reply.http == 201, reply
        self.bookings.append(booking)

    def accepted(self, reply):
        assert reply.http == 200 or reply["code"] == "plan_ended", reply
        return reply.http == 200

    def new_total(self, booking):
        plan = self.world.plan(booking.name)
        near_what_is_paid = plan["paid"] - plan["refunded"] + self.dice.randint(-60, 60)
        total = max(self.dice.choice([near_what_is_paid, int(booking.total * self.dice.uniform(0.2, 2))]), 1)
        if self.accepted(change(self.world, booking.name, total=total)):
            booking.total = total

    def new_dates(self, booking):
        self.accepted(change(self.world, booking.name, check_in=self.day()))

    def new_card(self, booking):
        self.accepted(change(self.world, booking.name, token=self.card(booking, CARDS)))

    def cancel(self, booking):
        keep = self.dice.choice([None, self.dice.randint(0, booking.total)])
        if self.accepted(plan := cancel(self.world, booking.name, keep=keep)):
            booking.keep, booking.attempts_when_cancelled = keep, len(all_attempts(plan))

    def money_back(self, booking):
        """A chargeback or a refund at the dashboard, on an attempt that nothing has gone back from."""
        touched = {move["payment_reference"] for move in self.world.movements() if move["kind"] != "capture"}
        for attempt in all_attempts(self.world.plan(booking.name)):
            if attempt["status"] == "captured" and not (
                attempt["refunded"] or attempt["provider_reference"] in touched
            ):
                amount = self.dice.randint(1, attempt["amount"])
                if self.dice.random() < 0.5:
                    self.disputes.append(self.world.dispute(attempt["payment"], amount))
                else:
                    booking.given_back += max(amount - self.world.plan(booking.name)["refund_owed"], 0)
                    dashboard_refund(self.world, attempt, amount)
                return

    def refund(self, booking):
        before = self.world.plan(booking.name)
        held = before["paid"] - before["refunded"] + before["refund_owed"]
        amount = self.dice.randint(1, max(held, 0) + 20)
        plan = refund(self.world, amount, booking.name)
        if plan.http == 200:
            waived = max(amount - before["refund_owed"], 0)
            assert (plan["refunded"], plan["open"]) == (before["refunded"] + waived, before["open"])
            booking.given_back += waived
        elif plan["code"] == "exceeds_captured":
            assert amount > held - before["disputed"]
        else:
            assert plan["code"] in ("payment_processing", "payment_disputed"), plan

    def end_dispute(self, _=None):
        if self.disputes:
            self.world.end_dispute(self.disputes.pop(0), self.dice.choice(["won", "lost"]))

    def wait(self, _):
        self.world.advance(hours=self.dice.choice([1, 8, 30, 80]))

    def go_down(self, _):
        """Beat comes back alone, so the next action meets charges that are queued."""
        self.world.advance(minutes=5)
        self.world.set_clock(self.world.now + timedelta(hours=self.dice.randint(1, 20)))
        JOBS["scan_charges"]()
        self.world.lose_messages()

    def trouble(self, booking):
        """Changes meet charges and refunds whose outcome is unknown."""
        self.world.sim("faults", seed=self.dice.randrange(1000), **self.dice.choice(FAULTS))
        self.accepted(
            change(self.world, booking.name, check_in=(self.world.now + timedelta(days=1)).date().isoformat())
        )
        for act in self.dice.choices([self.new_total, self.new_total, self.new_card, self.cancel], k=2):
            act(booking)
            self.check_sums()
        self.world.sim("faults")

    def step(self):
        weights = {self.new_total: 5, self.new_dates: 2, self.new_card: 3, self.cancel: 1, self.money_back: 2}
        weights |= {self.end_dispute: 1, self.wait: 5, self.go_down: 1, self.trouble: 2, self.refund: 4}
        [act] = self.dice.choices(list(weights), list(weights.values()))
        act(self.dice.choice(self.bookings))

    def check_sums(self):
        for booking in self.bookings:
            plan = self.world.plan(booking.name)
            assert plan["paid"] - plan["refunded"] + plan["open"] + plan["waived"] == plan["total"]
            assert booking.attempts_when_cancelled in (None, len(all_attempts(plan)))

    def check_against_simulator(self, booking):
        plan, moved = self.world.plan(booking.name), Counter()
        for token in booking.tokens:
            for kind, amount in self.world.moved(token):
                moved[kind] += amount
        assert plan["paid"] == moved["capture"] - moved["capture_failed"]
        assert plan["disputed"] == moved["chargeback"] - moved["chargeback_reversed"]
        unsent = plan["refunded"] - (moved["refund"] - moved["refund_failed"])
        assert unsent >= 0
        assert max(unsent - plan["disputed"], 0) == plan["refund_owed"]
        return plan, moved

    def check_ending(self, booking):
        plan, moved = self.check_against_simulator(booking)
        kept = plan["paid"] - plan["refunded"]
        assert (plan["status"] == "past_due", plan["deadline_at"], plan["pending_changes"]) == (
            plan["open"] > 0,
            None,
            [],
        )
        assert plan["refund_owed"] <= moved["refund_failed"]
        if plan["status"] == "declined":
            assert kept == 0
        else:
            assert plan["total"] == booking.total
        if plan["status"] in ("paid", "past_due"):
            price = max(booking.total - booking.given_back, 0)
            assert price - LARGEST_MINIMUM < kept + plan["open"] <= price
        if booking.keep is not None:
            assert kept <= booking.keep


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAN_SEEDS", 2))))
def test_every_plan_adds_up_and_agrees_with_the_simulator(world, seed):
    run = Run(world, seed)
    for number in range(24):
        run.book() if number in (0, 1, 2, 8, 14) else run.step()
        run.check_sums()
        assert not any(run_checks().values())
        if not Operation.objects.filter(ended_at=None).exists():
            world.sim("tick")
            for booking in run.bookings:
                run.check_against_simulator(booking)

    while run.disputes:
        run.end_dispute()
    world.advance(days=40)
    for booking in run.bookings:
        run.check_ending(booking)
