"""Calls providers: commit the intent, call with no database connection held, record the outcome."""

import logging
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import msgspec
from celery import shared_task
from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from core import clock, limits
from core.jobs import caller_is_waiting, each
from core.locks import commit, home_of, locked
from core.unit import fetch
from payments import history, outcomes
from payments.models import LostCall, Operation, Payment, ProviderPause
from payments.models.operations import OperationStatus as Status
from payments.providers.base import Call, Kind, Outcome, Result
from payments.routing import adapter

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)  # Longer than an adapter's time-outs.
KEY_MARGIN = timedelta(hours=1)  # Room for clock drift and a stalled worker before a provider forgets a key.
BACKGROUND_SHARE = 0.8  # Of a provider's rate cap. The rest is always free for a caller who waits.
CALLS_IN_FLIGHT = 1000

_callers = ThreadPoolExecutor(CALLS_IN_FLIGHT, "provider-call")


@dataclass(frozen=True)
class Claim:
    operation: Operation
    is_first_sending: bool
    may_send: bool


def unpaused() -> QuerySet[Operation]:
    return Operation.objects.exclude(provider__in=ProviderPause.objects.values("provider"))


@shared_task(name="run_operations")
def run_operations(operation_ids: list[str]) -> None:
    started = [operation for operation in Operation.find_all(operation_ids) if operation.run_at]
    connection.close()
    calls = [_callers.submit(copy_context().run, each, [operation], _run) for operation in _paced(started)]
    for call in calls:
        call.result()


def _paced(operations: list[Operation]) -> Iterator[Operation]:
    """Each when its provider's rate cap allows. Those that would wait too long are left to the sweeper."""
    for provider in dict.fromkeys(operation.provider for operation in operations):
        cap = settings.PROVIDER_CALLS_PER_SECOND[provider]
        burst = cap // 10 + 1
        waiting = [operation for operation in operations if operation.provider == provider]
        for some in (waiting[start : start + burst] for start in range(0, len(waiting), burst)):
            take = partial(_wait_for_tokens, len(some), burst)
            has_share = caller_is_waiting() or take(f"{provider}:background", cap * BACKGROUND_SHARE, 60)
            if has_share and take(provider, cap, 5):
                yield from some


def _wait_for_tokens(count: int, burst: int, bucket: str, rate: float, patience_seconds: int) -> bool:
    *_, wait = limits.take(
        [f"provider:{bucket}"] * count, per_second=rate, burst=burst, patience_seconds=patience_seconds
    )
    if wait <= patience_seconds:
        time.sleep(wait)
    return wait <= patience_seconds


def _run(operation: Operation) -> None:
    """A thousand of these share a few connections, and those that end together share a commit."""
    home = home_of(operation.id)
    if claim := commit(partial(claim_operation, operation.id), home):
        outcome = ask_provider(claim)
        _log(operation, outcome)
        commit(partial(record_reply, claim, outcome), home)


def claim_operation(operation_id: object) -> Claim | None:
    """From this commit on the outcome counts as unknown, so dying at any later point is safe."""
    with locked(Operation, operation_id) as operation:
        now = clock.now()
        in_flight = operation.lease_until and operation.lease_until > now
        if not operation.run_at or in_flight or fetch(ProviderPause, provider=operation.provider):
            return None
        is_first_sending = operation.status == Status.QUEUED
        if is_first_sending:
            lost = LostCall.find(operation.id)  # The provider may have forgotten its key by now.
            operation.send(lost.created_at if lost else now)
        if is_first_sending or not operation.call:  # After a restore, one may count as sent and have no call.
            operation.call = msgspec.to_builtins(_compose(operation))
        operation.tries += 1
        operation.lease_until = operation.run_at = now + LEASE
        operation.save()
    return Claim(operation, is_first_sending, operation.status == Status.UNKNOWN and _key_is_remembered(operation))


def _key_is_remembered(operation: Operation) -> bool:
    since = operation.first_sent_at or operation.created_at
    return clock.now() < since + adapter(operation.provider).key_lifetime - KEY_MARGIN


def _compose(operation: Operation) -> Call:
    """Made when its turn comes, since the request depends on how the earlier operations ended."""
    call = Call(
        kind=Kind(operation.kind),
        key=str(operation.id),
        amount=operation.amount,
        currency=operation.currency,
        created_at=operation.first_sent_at or clock.now(),
    )
    if not operation.payment_id:
        return msgspec.structs.replace(call, payout_account=operation.merchant.payout_account)
    payment = Payment.load(operation.payment_id)
    if operation.kind == Kind.AUTHORIZE:
        return msgspec.structs.replace(
            call,
            token=payment.token,
            customer=payment.customer,
            capture=payment.automatic,
            cardholder_present=payment.cardholder_present,
        )
    return msgspec.structs.replace(
        call,
        payment_reference=payment.provider_reference,
        authorized_before=payment.authorized,
        captured_before=sum(done.amount for done in Operation.of(payment, kind=Kind.CAPTURE, status=Status.SUCCEEDED)),
        final=operation.final,
        multicapture=payment.multicapture,
    )


def ask_provider(claim: Claim) -> Outcome:
    provider, call = adapter(claim.operation.provider), msgspec.convert(claim.operation.call, Call)
    if not claim.may_send:
        return provider.look_up(call, claim.operation.provider_reference)
    outcome = provider.send(call)
    if outcome.result is Result.UNKNOWN and not claim.is_first_sending:
        # A provider may replay a stored 500 for a call that it went on to complete.
        found = provider.look_up(call, claim.operation.provider_reference)
        return outcome if found.result is Result.UNKNOWN else found
    return outcome


def _log(operation: Operation, outcome: Outcome) -> None:
    level = logging.WARNING if outcome.result in (Result.UNKNOWN, Result.TURNED_AWAY) else logging.INFO
    fields = {"operation": operation.id, "payment": operation.payment_id, "code": outcome.code}
    logger.log(level, "%s at %s: %s", operation.kind, operation.provider, outcome.result, extra={"fields": fields})


def record_reply(claim: Claim, outcome: Outcome) -> None:
    with locked(Operation, claim.operation.id) as operation:
        outcomes.record(operation, outcome)
        if not operation.is_open or operation.tries != claim.operation.tries:
            return
        if claim.may_send and outcome.result in (Result.UNKNOWN, Result.TURNED_AWAY):
            history.log(operation, f"{operation.kind}.{outcome.result}", outcome.detail)
        if outcome.result is Result.TURNED_AWAY and claim.is_first_sending and operation.status == Status.UNKNOWN:
            operation.requeue()
        if not _key_is_remembered(operation) and operation.status != Status.NEEDS_CARDHOLDER:
            operation.attention = "The provider has given no outcome. Find it there, and resolve it here."
        operation.lease_until = None
        operation.run_at = clock.now() + max(_gap(operation), timedelta(seconds=outcome.wait_seconds))
        operation.save()


def _gap(operation: Operation) -> timedelta:
    """Grows with the operation's age. One that a webhook should end is asked about less often."""
    if operation.attention:
        return timedelta(hours=12)
    age = clock.now() - operation.created_at
    if operation.processing:
        return min(max(age / 10, timedelta(seconds=2)), timedelta(hours=1)) * random.uniform(0.8, 1)
    return min(max(age, timedelta(minutes=5)), timedelta(hours=6))
