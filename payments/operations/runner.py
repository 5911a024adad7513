"""Calls providers: commit the intent, call with no database connection held, record the outcome."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import partial
from uuid import UUID

import msgspec
from celery import Task, shared_task, signals
from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from core.db.group_commit import group_commit
from core.db.transaction import Transaction
from core.jobs import caller_is_waiting, each
from core.models import Subledger
from payments.models import EvidenceFile, Operation, Payment, ProviderPause
from payments.models.operations import OperationStatus as Status
from payments.operations import outcomes, rate_limits, screening
from payments.operations.claims import Claim, claim_operation
from payments.operations.replies import record_reply
from payments.providers.base import ANSWERS, Call, Kind, Outcome, Result
from payments.providers.methods import Method
from payments.routing import adapter

logger = logging.getLogger(__name__)

CALLS_IN_FLIGHT = 1000

_callers = ThreadPoolExecutor(CALLS_IN_FLIGHT, "provider-call")
_batches = ThreadPoolExecutor(CALLS_IN_FLIGHT, "provider-batch")


def unpaused() -> QuerySet[Operation]:
    """Calls to a provider that is no longer connected wait too."""
    connected = Operation.objects.filter(provider__in=list(settings.PROVIDERS))
    return connected.exclude(provider__in=ProviderPause.objects.values("provider"))


def unsent_checkouts() -> QuerySet[Operation]:
    """The authorizations that wait to be sent while their cardholder waits too."""
    maybe_sent = ProviderPause.objects.filter(after_restore=True).values("provider")
    unsent = Operation.objects.filter(run_at__isnull=False, status=Status.QUEUED, kind=Kind.AUTHORIZE.value)
    return unsent.filter(payment__cardholder_present=True).exclude(provider__in=maybe_sent)


@shared_task(name="run_operations", bind=True)
def run_operations(task: Task, operation_ids: list[str]) -> None:
    ids = [UUID(operation_id) for operation_id in operation_ids]
    if task.request.called_directly:
        _run_all(ids)
    else:  # A worker's few threads run every other job too, so they wait for neither the rate cap nor the provider.
        _batches.submit(copy_context().run, _run_in_background, ids)


@signals.worker_shutdown.connect
def _finish_calls(**_: object) -> None:
    """Python would wait for these threads too, but only once no pool takes work, so no outcome could be recorded."""
    _batches.shutdown()


def _run_in_background(operation_ids: list[UUID]) -> None:
    try:
        with closing(connection):
            _run_all(operation_ids)
    except Exception:
        logger.exception("A batch of calls was cut short, and is left to the sweeper")


def _run_all(operation_ids: list[UUID]) -> None:
    ready = operation_ids if caller_is_waiting() else rate_limits.within_background_share(operation_ids)
    if len(operation_ids) == 1:  # The usual request needs no second thread.
        each(ready, _run)
        return
    connection.close()
    for call in [_callers.submit(copy_context().run, _run_in_thread, operation_id) for operation_id in ready]:
        call.result()


def _run_in_thread(operation_id: UUID) -> None:
    with closing(connection):  # Setting a call aside takes one, which the idle thread would keep from the pool.
        each([operation_id], _run)


def _run(operation_id: UUID) -> None:
    """A thousand of these share a few connections, and those that end together share a commit."""
    if not rate_limits.wait_for_rate_cap(operation_id):
        return
    commit = partial(group_commit, prefetch_ids=[operation_id])
    if claim := commit(lambda tx: claim_operation(tx, operation_id), Subledger.of(operation_id)):
        if claim.token_to_judge and _is_stopped_by_card(claim):
            return
        outcome = ask_provider(claim)
        _log(claim.operation, outcome)
        read_by = [operation_id, outcome.method and outcome.method.fingerprint]
        commit(lambda tx: record_reply(tx, claim, outcome), Subledger.of(operation_id), prefetch_ids=read_by)


def _is_stopped_by_card(claim: Claim) -> bool:
    if not (card := adapter(claim.operation.provider).describe_card(claim.token_to_judge)):
        return False
    return group_commit(partial(_judge_card, claim=claim, card=card), Subledger.of(claim.operation.id))


def _judge_card(tx: Transaction, claim: Claim, card: Method) -> bool:
    """Says whether the authorization must not be sent."""
    operation = tx.get(Operation, claim.operation.id)
    payment = tx.get(Payment, operation.payment_id)
    if (operation.status, operation.tries) != (Status.UNKNOWN, claim.operation.tries):
        return True  # It was slow, and someone else has taken over.
    screening.keep_method(payment, card)
    screening.judge(tx, payment)
    if payment.rejected_by:
        outcomes.record(tx, operation, outcomes.failure(payment.rejected_by))
    return bool(payment.rejected_by)


def ask_provider(claim: Claim) -> Outcome:
    provider, call = adapter(claim.operation.provider), msgspec.convert(claim.operation.call, Call)
    if call.kind in ANSWERS:
        return _answer_dispute(claim, call)
    if not claim.may_send:
        return provider.look_up(call, claim.operation.provider_reference)
    outcome = provider.send(call)
    if outcome.result is Result.UNKNOWN and not claim.is_first_sending:
        # A provider may replay a stored 500 for a call that it went on to complete.
        found = provider.look_up(call, claim.operation.provider_reference)
        return outcome if found.result in (Result.UNKNOWN, Result.ABSENT) else found
    return outcome


def _answer_dispute(claim: Claim, call: Call) -> Outcome:
    operation, desk = claim.operation, adapter(claim.operation.provider).disputes
    if not claim.may_send:
        return desk.look_up(call)
    files = EvidenceFile.within(operation.subledger).filter(dispute_id=str(operation.dispute), operation=operation.id)
    documents = [file.document() for file in files.order_by("position")]
    connection.close()
    return desk.send(call, documents, is_repeat=not claim.is_first_sending)


def _log(operation: Operation, outcome: Outcome) -> None:
    level = (
        logging.WARNING if outcome.result in (Result.UNKNOWN, Result.TURNED_AWAY, Result.KEY_REFUSED) else logging.INFO
    )
    fields = {"operation": operation.id, "payment": operation.payment_id, "code": outcome.code}
    logger.log(level, "%s at %s: %s", operation.kind, operation.provider, outcome.result, extra={"fields": fields})
