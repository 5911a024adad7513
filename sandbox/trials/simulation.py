"""One seed's run: clients, beat, workers and webhooks take turns under faults, and then the judge looks."""

import hashlib
import json
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from django.conf import settings
from django.db import connection
from django.test import RequestFactory, override_settings

from config.wsgi import application
from core.api.clients import issue_key
from core.jobs import JOBS
from core.models import Client
from sandbox.client import movements, tell_simulator
from sandbox.trials import judge
from sandbox.trials.fibers import Crash, Scheduler
from sandbox.trials.hazards import LONGEST_FREEZE, ConnectionLost, Hazards, Hook, WakeUp
from sandbox.trials.workload import Json, Workload
from sandbox.wipe import wipe_database
from schedules.models import Plan

START = datetime(2027, 1, 4, 12, tzinfo=UTC)
PROVIDER_FAULTS = ("error_rate", "lost_request_rate", "lost_reply_rate", "rate_limited_rate")
PROVIDER_FAULT_RATES = [0, 0.05, 0.25]
MISHAP_RATES = [0.005, 0.02, 0.06]
LONGEST_GAP = timedelta(days=3)
# By name, so that no seed depends on the order of imports. The judge runs the two that are left out.
BEAT = [JOBS[name] for name in sorted(JOBS.keys() - {"audit", "reconcile_providers"})]
MOST_ROUNDS_A_GAP = 30
NO_LIMIT = 10**6  # Rate limits count wall time, which no seed can replay.


@dataclass
class Result:
    operations: Counter[str] = field(default_factory=Counter)
    mishaps: Counter[str] = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)
    fingerprint: str = ""  # Of every answer and every movement of money.


def simulate(seed: int, operations: int) -> Result:
    """Empties the database and the simulator, which must run in this process."""
    wipe_database()
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")  # So that rows lie where they did the last time.
    run = Run(seed)
    limits = {"PLAYER_SPENDS_PER_SECOND": NO_LIMIT, "PLAYER_SPEND_BURST": NO_LIMIT}
    with run.hazards.installed(), override_settings(**limits):
        run.storm(operations)
        findings = judge.broken_invariants()
        run.calm()
        mishaps = run.hazards.injected + Counter({"repeated request": run.clients.repeats})
        run.alone(lambda: judge.repeat_every_request(run.clients))
        findings = run.hazards.findings + findings + judge.verdict(run.clients)
        story = json.dumps([run.clients.answers, movements()]).replace(settings.SIMULATOR_URL, "").encode()
    return Result(run.clients.operations, mishaps, findings, hashlib.sha256(story).hexdigest()[:12])


class Run:
    def __init__(self, seed: int) -> None:
        self.dice = Random(f"run {seed}")
        self.scheduler = Scheduler(self.dice, START)
        self.hazards = Hazards(self.scheduler)
        self.clients = Workload(seed, self._send)
        self._api_key = issue_key(Client.objects.create(pk=1, name="trial", scopes=settings.API_SCOPES))

    def alone(self, work: Callable[[], object]) -> None:
        self._start(work)
        self.scheduler.run()

    def storm(self, operations: int) -> None:
        tell_simulator("reset")
        self.alone(self.clients.set_up)
        self._change_weather()
        while self.clients.operations.total() < operations:
            for _ in range(self.dice.randint(1, 8)):
                self._start(self.clients.step)
            self._round(share=self.dice.choice([0.1, 0.5]))
            self._pass_time()

    def calm(self) -> None:
        """The faults stop, clients get their answers, and the jobs run until nothing is due."""
        self.hazards.rate = 0
        tell_simulator("faults")
        self._thaw()
        gap, end = timedelta(minutes=1), self.scheduler.now + judge.LONGEST_CALM
        while self.scheduler.now < end and (gap < LONGEST_GAP or self._is_pending()):
            # A plan whose deadline we sleep through gets a new one.
            deadlines = Plan.objects.filter(deadline_at__gt=self.scheduler.now).values_list("deadline_at", flat=True)
            self.scheduler.now = min([self.scheduler.now + gap, *filter(None, deadlines)])
            gap = min(gap * 8, LONGEST_GAP)
            for ask in list(self.clients.unanswered.values()):
                self._start(self.clients.resend, ask)
            if all(self._round(share=1) for _ in range(MOST_ROUNDS_A_GAP)):
                self.hazards.findings.append("The jobs never run out of work")
                return

    def _is_pending(self) -> bool:
        return bool(tell_simulator("tick")["next_due_at"] or judge.unfinished())

    def _change_weather(self) -> None:
        self.hazards.rate = self.dice.choice(MISHAP_RATES)
        rates = {fault: self.dice.choice(PROVIDER_FAULT_RATES) for fault in PROVIDER_FAULTS}
        outage = self.dice.random() < 0.1
        self.hazards.injected["provider outage"] += outage
        tell_simulator("faults", **rates, outage=outage, seed=self.dice.getrandbits(32))

    def _pass_time(self) -> None:
        """No job runs in a leap, so to the product it is downtime, in which providers forget their keys."""
        self.scheduler.now += timedelta(seconds=self.dice.expovariate(1 / 20))
        if self.dice.random() < 0.1:
            self._thaw()
            self.scheduler.now += timedelta(hours=self.dice.choice([1, 5, 26, 50, 180]) * self.dice.uniform(0.9, 1.1))
            self._change_weather()

    def _thaw(self) -> None:
        while self.scheduler.fibers:
            self.scheduler.now += LONGEST_FREEZE / 5
            self.scheduler.run()

    def _round(self, *, share: float) -> bool:
        """Starts a share of the jobs that are due, and of the messages on their way. Says if there was any."""
        tell_simulator("tick")
        self._start_messages(share * 1.5)
        self._start_jobs(share)
        busy = bool(self.scheduler.fibers)
        self.scheduler.run()
        return busy

    def _start_messages(self, share: float) -> None:
        messages, self.hazards.in_transit = self.hazards.in_transit, []
        for message in messages:
            if self.dice.random() > share:
                self.hazards.in_transit.append(message)
            elif not self.hazards.strikes("lost message", 3):
                for _ in range(1 + self.hazards.strikes("doubled message", 10)):
                    self._start(self._deliver, message)
            elif isinstance(message, Hook):
                self.hazards.in_transit.append(message)  # A provider sends it again. The broker does not.

    def _start_jobs(self, share: float) -> None:
        for job in BEAT:
            if job.next_due:
                starts = self.dice.random() < share and (at := job.next_due()) and at <= self.scheduler.now
            else:  # It runs by the calendar, so it would never let a calm end.
                starts = share < 1 and self.dice.random() < 0.05
            if starts:
                for _ in range(1 + self.hazards.strikes("second beat", 5)):
                    self._start(job)

    def _start(self, work: Callable[..., object], *arguments: object) -> None:
        self.scheduler.spawn(work, *arguments).add_done_callback(self._note_failure)

    def _note_failure(self, ended: Future[Any]) -> None:
        if (error := ended.exception()) and not isinstance(error, Crash | ConnectionLost):
            self.hazards.findings.append("".join(traceback.format_exception(error)))

    def _deliver(self, message: WakeUp | Hook) -> None:
        if isinstance(message, WakeUp):
            message.task.run(*message.arguments)
            return
        reply = self._serve("POST", f"provider-webhooks/{message.provider}", message.body, message.headers)
        if reply != b"[accepted]":
            self.hazards.in_transit.append(message)

    def _send(self, method: str, path: str, body: Json, key: str) -> Json | None:
        headers = {"Authorization": f"Bearer {self._api_key}", "Idempotency-Key": key}
        reply = self._serve(method, path, json.dumps(body), headers)
        return json.loads(reply) if reply and not self.hazards.strikes("lost answer") else None

    def _serve(self, method: str, path: str, body: str, headers: dict[str, str]) -> bytes | None:
        """The web server is a fiber of its own, so that its caller outlives its crash."""
        request = RequestFactory(SERVER_NAME="localhost").generic(
            method, f"/v1/{path}", body, "application/json", headers=headers
        )
        served = self.scheduler.spawn(lambda: b"".join(application(request.environ, lambda *_: len)))
        self.scheduler.wait(served.done)
        return None if isinstance(served.exception(), Crash) else served.result()
