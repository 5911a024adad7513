"""Webhooks stay in the journal until they are acknowledged."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

import aiohttp
import msgspec

from sandbox.clock import MovableClock
from sandbox.simulator.agenda import Agenda
from sandbox.simulator.faults import Weather
from sandbox.simulator.journal import Journal
from sandbox.simulator.records import Change, Dispute, Subject, Webhook
from sandbox.simulator.wire import Wire

AT_ONCE = 4
TIMEOUT_SECONDS = 10
LONGEST_WAIT_SECONDS = 8 * 3600
MOST_ATTEMPTS = 24  # A little over three days.


class Outbox:
    session: aiohttp.ClientSession  # The server opens it, inside its event loop.

    def __init__(self, journal: Journal, wires: Mapping[str, Wire], weather: Weather, clock: MovableClock) -> None:
        self._journal = journal
        self._wires = wires
        self._weather = weather
        self._clock = clock
        self._slots = asyncio.Semaphore(AT_ONCE)
        self.delivering = asyncio.Lock()
        self.agenda = Agenda(journal, Webhook)

    def write(self, subject: Subject, now: datetime) -> list[Webhook]:
        """Saves the webhooks about a record. They go out once they are put on the agenda."""
        webhooks = []
        for body in self._wires[subject.provider].webhooks(subject):
            late = self._weather.strikes(self._weather.at(subject.provider).webhook_reorder_rate)
            webhook = Webhook(
                id=secrets.token_hex(8),
                provider=subject.provider,
                subject_id=subject.payment_id if isinstance(subject, Change | Dispute) else subject.id,
                body=msgspec.json.encode(body).decode(),
                due_at=now + timedelta(seconds=self._weather.dice.uniform(1, 5) if late else 0),
            )
            self._journal.save(webhook)
            webhooks.append(webhook)
        return webhooks

    async def deliver_due(self) -> bool:
        """Says whether any was due."""
        async with self.delivering:
            now, by_subject = self._clock.now(), defaultdict(list)
            while webhook := self.agenda.take_due(now):
                by_subject[webhook.subject_id].append(webhook)
            await asyncio.gather(*(self._deliver_in_turn(webhooks) for webhooks in by_subject.values()))
            return bool(by_subject)

    async def deliver(self, webhook: Webhook, *, twice: bool = False) -> None:
        faults = self._weather.at(webhook.provider)
        acknowledged = not self._weather.strikes(faults.webhook_drop_rate) and await self._post(webhook)
        if acknowledged and (twice or self._weather.strikes(faults.webhook_duplicate_rate)):
            await self._post(webhook)
        if acknowledged or webhook.attempts >= MOST_ATTEMPTS:
            self._journal.delete(Webhook, webhook.id)
        elif webhook.id in self._journal.table(Webhook):  # Unless a reset came in between.
            webhook.due_at = self._clock.now() + timedelta(seconds=min(2**webhook.attempts, LONGEST_WAIT_SECONDS))
            webhook.attempts += 1
            self.agenda.add(webhook)
        self._journal.commit()

    async def _deliver_in_turn(self, webhooks: list[Webhook]) -> None:
        async with self._slots:
            for webhook in webhooks:
                await self.deliver(webhook)

    async def _post(self, webhook: Webhook) -> bool:
        wire = self._wires[webhook.provider]
        try:
            async with self.session.post(
                wire.webhook_url,
                data=webhook.body.encode(),
                headers={"Content-Type": "application/json", **wire.webhook_headers(webhook.body)},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            ) as response:
                await response.read()
                return 200 <= response.status < 300
        except (aiohttp.ClientError, TimeoutError):
            return False
