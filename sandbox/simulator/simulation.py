"""Joins the books, the two wire formats, the clock and the webhooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from sandbox.clock import MovableClock
from sandbox.simulator import cards, payouts
from sandbox.simulator.adyen import accounting
from sandbox.simulator.adyen.api import AdyenWire
from sandbox.simulator.books import Action, Books
from sandbox.simulator.credentials import provider_settings
from sandbox.simulator.faults import NO_FAULTS, Weather
from sandbox.simulator.journal import Journal
from sandbox.simulator.outbox import Outbox
from sandbox.simulator.records import Subject, Timer, Webhook
from sandbox.simulator.stripe.api import StripeWire
from sandbox.simulator.wire import Wire

TIMED_ACTIONS: dict[str, Action] = {
    action.__name__: action
    for action in (
        accounting.announce_report,
        cards.ask_issuer,
        cards.charge_back,
        cards.confirm_refund,
        cards.expire,
        cards.fail_capture,
        cards.fail_refund,
        cards.recapture,
        payouts.return_payout,
    )
}
MOST_ROUNDS = 20  # Under steady traffic there is always one more webhook.


class Simulation:
    def __init__(self, data_dir: Path, secret: str, webhook_url: str, *, hold_webhooks: bool) -> None:
        self.hold_webhooks = hold_webhooks
        self.clock = MovableClock(data_dir)
        self.weather = Weather()
        self.journal = Journal(data_dir / "simulator.jsonl")
        self.books = Books(self.journal, self._announce)
        settings = provider_settings(secret, url="")
        self.wires: dict[str, Wire] = {
            "stripe": StripeWire(self.books, settings["stripe"], webhook_url),
            "adyen": AdyenWire(self.books, settings["adyen"], webhook_url),
        }
        self.outbox = Outbox(self.journal, self.wires, self.weather, self.clock)
        self._announced: list[Webhook] = []

    @property
    def waits_for_a_tick(self) -> bool:
        return self.hold_webhooks or self.weather.faults.hold_webhooks

    @contextmanager
    def transaction(self) -> Iterator[list[Webhook]]:
        """Commits as one line, after whatever was due. Nothing inside it may await.

        Yields the webhooks that it writes. Those left in the list go out in the ordinary way.
        """
        self.run_timers()
        try:
            yield self._announced
        finally:
            self._commit()

    def run_timers(self) -> None:
        now = self.clock.now()
        while timer := self.books.timers.take_due(now):
            self.books.now = timer.due_at  # However far the clock has jumped, it happened on time.
            self.journal.delete(Timer, timer.id)
            TIMED_ACTIONS[timer.action](self.books, timer.subject_id)
            self._commit()
        self.books.now = now

    async def catch_up(self) -> None:
        """Handling a webhook can cause a call, and so another webhook."""
        for _ in range(MOST_ROUNDS):
            self.run_timers()
            if not await self.outbox.deliver_due():
                return

    def next_due_at(self) -> datetime | None:
        return min(filter(None, (self.books.timers.next_due_at(), self.outbox.agenda.next_due_at())), default=None)

    async def reset(self) -> None:
        async with self.outbox.delivering:
            self.journal.erase()
            self.books.reindex()
            self.weather.set(NO_FAULTS)

    def _announce(self, subject: Subject) -> None:
        self._announced += self.outbox.write(subject, self.books.now)

    def _commit(self) -> None:
        for webhook in self._announced:
            self.outbox.agenda.add(webhook)
        self._announced = []
        self.journal.commit()
