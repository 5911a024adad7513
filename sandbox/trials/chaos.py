"""Load over HTTP on a running sandbox, whose processes are killed meanwhile."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from random import Random
from threading import Event

import redis
import requests
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from core import clock
from core.models import JobRun
from sandbox.advance import advance_to
from sandbox.client import tell_simulator
from sandbox.clock import MovableClock
from sandbox.folder import DataFolder
from sandbox.processes import LaunchError, Supervisor
from sandbox.trials import judge
from sandbox.trials.stack import TWINS, Stack
from sandbox.trials.workload import Json, Workload
from sandbox.up import say

CLIENTS = 6
PAUSE_SECONDS = 0.5  # Of each client between its requests, which bounds the load.
PATIENCE_SECONDS = 180
PAST_EVERY_LEASE = timedelta(minutes=10)
WEATHER = {"latency_ms": [0, 400], "lost_reply_rate": 0.05, "error_rate": 0.05, "webhook_duplicate_rate": 0.1}


class Chaos:
    def __init__(self, folder: DataFolder, supervisor: Supervisor, seed: int) -> None:
        call_command("prepare_sandbox")
        os.chdir(folder.path)  # Celery and granian import from the working directory.
        self.dice = Random(seed)
        self.kills: Counter[str] = Counter()
        self.stack = Stack(folder, supervisor)
        self.clients = Workload(seed, self.send)
        self.clients.set_up()

    def send(self, method: str, path: str, body: Json, key: str) -> Json | None:
        headers = {"Authorization": f"Bearer {settings.SANDBOX_API_KEY}", "Idempotency-Key": key}
        try:
            url = f"{settings.SANDBOX_URL}/v1/{path}"
            return requests.request(method, url, json=body or None, headers=headers, timeout=60).json()
        except requests.RequestException:
            return None

    def expect(self, holds: object, report: str) -> None:
        say(report if holds else f"FAILED: {report}")
        if not holds:
            self.clients.findings.append(report)

    def wait_for(self, what: str, has_happened: Callable[[], object]) -> float:
        """Returns the seconds that it took."""
        started = time.monotonic()
        while not has_happened():
            self.stack.supervisor.watch(seconds=0.1)
            if time.monotonic() > started + PATIENCE_SECONDS:
                raise LaunchError(f"Gave up waiting for {what} after {PATIENCE_SECONDS} seconds.")
        return time.monotonic() - started

    def wait_for_a_job(self) -> float:
        """A job that starts from now on shows that beat, Redis, a worker and PostgreSQL all work."""
        connection.close()
        since = clock.now()
        return self.wait_for("a job to run", JobRun.objects.filter(started_at__gt=since).exists)

    def skip(self, span: timedelta) -> None:
        MovableClock(settings.SANDBOX_DIR).move_to(clock.now() + span)

    def flush_redis(self) -> None:
        with redis.Redis.from_url(settings.REDIS_URL) as server:
            server.flushall()

    @contextmanager
    def load(self) -> Iterator[None]:
        def keep_asking() -> None:
            while not stop.wait(PAUSE_SECONDS):
                self.clients.step()

        stop = Event()
        tell_simulator("faults", **WEATHER)
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_asking) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                stop.set()
        for client in clients:
            client.result()
        tell_simulator("faults")

    def kill_at_random(self, kills: int, deadline: float) -> None:
        victims: list[str] = []
        while self.kills.total() < kills and time.monotonic() < deadline:
            if not victims:
                twins = [f"{role}-{self.dice.randint(1, 2)}" for role in ("worker", "beat")]
                victims = self.dice.sample(["web", "redis", "postgres", *twins], 5)
                self.flush_redis()
            time.sleep(self.dice.random())
            started, victim = time.monotonic(), victims.pop()
            self.stack.kill(victim)
            self.stack.start(victim)
            self.wait_for_a_job()
            self.kills[victim.partition("-")[0]] += 1
            say(f"Kill {self.kills.total()}: {victim}, and jobs ran again after {time.monotonic() - started:.1f} s")
            self.skip(PAST_EVERY_LEASE)

    def verdict(self) -> list[str]:
        self.skip(PAST_EVERY_LEASE)
        self.wait_for("an answer to every request", self._all_answered)
        # From here this process runs beat's jobs, so that it can move the clock from one to the next.
        self.stack.kill(*TWINS)
        self.skip(PAST_EVERY_LEASE)
        end = clock.now() + judge.LONGEST_CALM
        advance_to(clock.now() + timedelta(days=3))
        while clock.now() < end and judge.unfinished():
            advance_to(clock.now() + timedelta(days=3))
        judge.repeat_every_request(self.clients)
        self.wait_for("an answer to every repeat", self._all_answered)
        advance_to(clock.now())
        return judge.verdict(self.clients)

    def _all_answered(self) -> bool:
        for ask in list(self.clients.unanswered.values()):
            self.clients.resend(ask)
        return not self.clients.unanswered
