"""Sends events to endpoints as Standard Webhooks, at least once.

All of a worker's endpoints share one event loop, and the Celery task only hands them over to it. So an endpoint that
hangs holds a few sockets, and no thread or database connection that other work needs.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import aiohttp
import msgspec
from celery import Task, shared_task, signals
from django.db import connection
from standardwebhooks import Webhook

from core.events import deliveries
from core.events.outbox import EventView
from core.jobs import enqueue_on_commit
from core.models import Delivery, Endpoint

logger = logging.getLogger(__name__)
T = TypeVar("T")

TIMEOUT_SECONDS = 10
SENT_TOGETHER = 16
LARGEST_BATCH = 500
BATCH_SECONDS = 1  # No call starts later than this after the endpoint's settings were read.

_database = ThreadPoolExecutor(2, "webhook-database")  # Few, so that most of the pool stays free.
_sending: set[Future[None]] = set()
_hanging: set[str] = set()  # Endpoints whose last batch timed out. Each gets one call at a time until it answers.
_stopping = threading.Event()


def enqueue_endpoints() -> None:
    enqueue_on_commit(deliver, deliveries.claim_endpoints())


@shared_task(name="deliver_events", bind=True)
def deliver(task: Task, endpoint_ids: list[str]) -> None:
    connection.close()
    started = [asyncio.run_coroutine_threadsafe(_send_all_due(id_), _loop()) for id_ in endpoint_ids]
    _sending.update(started)
    for sending in started:
        sending.add_done_callback(_sending.discard)
    if task.request.called_directly:  # Not by a worker, so the caller waits for the result.
        wait(started)


@signals.worker_shutdown.connect
def finish_calls_in_flight(**_: Any) -> None:
    """Otherwise they would be sent again, once their endpoints' leases had run out."""
    _stopping.set()
    wait(_sending.copy())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(1000, "webhook-dns"))  # A name's look-up can hang too.
    threading.Thread(target=loop.run_forever, name="webhooks", daemon=True).start()
    return loop


async def _in_database(step: Callable[..., T], *arguments: Any) -> T:
    def run() -> T:
        with closing(connection):
            return step(*arguments)

    return await asyncio.wrap_future(_database.submit(run))


async def _send_all_due(endpoint_id: str) -> None:
    """Batches start small and grow with what the endpoint takes, so a slow one's backlog is not read in vain."""
    size = 1 if endpoint_id in _hanging else SENT_TOGETHER
    try:
        while not _stopping.is_set() and (due := await _in_database(deliveries.next_batch, endpoint_id, size)):
            answers = await _post_all(*due)
            await _in_database(deliveries.record, answers)
            if all(answer == TimeoutError.__name__ for _, answer in answers):
                _hanging.add(endpoint_id)
                break
            _hanging.discard(endpoint_id)
            size = min(len(answers) * 2 + SENT_TOGETHER, LARGEST_BATCH)
        await _in_database(deliveries.release, endpoint_id)
    except Exception:
        logger.exception("Endpoint %s is left until its lease ends", endpoint_id)


async def _post_all(endpoint: Endpoint, batch: list[Delivery]) -> deliveries.Answers:
    """What is not started in time stays due, for the next batch."""
    answers: deliveries.Answers = []
    waiting, last_start = iter(batch), time.monotonic() + BATCH_SECONDS
    signers = [Webhook(secret) for secret in deliveries.signing_secrets(endpoint)]

    async def post_in_turn() -> None:
        for delivery in waiting:
            event = delivery.event
            # Staff may have narrowed the endpoint since this was queued.
            answer = await _post(session, endpoint.url, signers, EventView.of(event)) if endpoint.wants(event) else None
            answers.append((delivery, answer))
            if time.monotonic() > last_start:
                return

    timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as session:
        await asyncio.gather(*(post_in_turn() for _ in batch[:SENT_TOGETHER]))
    return answers


async def _post(session: aiohttp.ClientSession, url: str, signers: list[Webhook], event: EventView) -> str:
    body = msgspec.json.encode(event)
    sent_at = datetime.now(UTC)  # The receiver checks a signature's age by its own wall clock.
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": " ".join(signer.sign(event.id, sent_at, body.decode()) for signer in signers),
    }
    try:
        async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            return f"HTTP {response.status}"  # The reply's body stays unread, however long it is.
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:  # The last is for a URL that cannot be encoded.
        return type(error).__name__
