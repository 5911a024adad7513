"""Calls providers: commit the intent, call with no database connection held, record the outcome."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import UUID

import msgspec
from celery import Task, shared_task
from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from core import clock
from core.db.group_commit import group_commit
from core.db.transaction import Transaction
from core.jobs import caller_is_waiting, each
from core.models import Subledger
from payments import history, products
from payments.models import Dispute, EvidenceFile, LostCall, Operation, Payment, ProviderPause
from payments.models.operations import Attention
from payments.models.operations import OperationStatus as Status
from payments.operations import external, outcomes, queue, rate_limits, screening
from payments.providers.base import ANSWERS, Call, Feature, Kind, Outcome, Result
from payments.providers.methods import Method
from payments.providers.outcomes import FEATURE_MISSING, NOT_FOUND
from payments.routing import ADAPTERS, adapter

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)  # Longer than an adapter's time-outs.
ANSWER_LEASE = timedelta(minutes=2)  # An answer to a dispute takes several calls, and uploads files.
KEY_MARGIN = timedelta(hours=1)  # Room for clock drift and a stalled worker before a provider forgets a key.
CARDHOLDER_PATIENCE = timedelta(minutes=10)  # After this they have left, and would not expect the charge.
FUNDS_PATIENCE = timedelta(days=30)  # After this, a payout that the provider's balance does not cover fails.
WEBHOOK_DELAY = timedelta(minutes=1)
CALLS_IN_FLIGHT = 1000

_callers = ThreadPoolExecutor(CALLS_IN_FLIGHT, "provider-call")
_batches = ThreadPoolExecutor(CALLS_IN_FLIGHT, "provider-batch")


@dataclass(frozen=True)
class Claim:
    operation: Operation
    is_first_sending: bool
    may_send: bool
    token_to_judge: str = ""  # Set where a rule needs the card's fingerprint before the call is sent.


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


def claim_operation(tx: Transaction, operation_id: object) -> Claim | None:
    """From this commit on the outcome counts as unknown, so dying at any later point is safe."""
    operation = tx.get(Operation, operation_id)
    now = clock.now()
    in_flight = operation.lease_until and operation.lease_until > now
    if not operation.run_at or in_flight or tx.settings(ProviderPause, provider=operation.provider):
        return None
    is_first_sending = operation.status == Status.QUEUED
    if is_first_sending and not operation.tries and (lost := tx.find(LostCall, operation.id)):
        operation.send(lost.created_at)  # The provider may have forgotten its key by now.
    elif is_first_sending and _cardholder_has_left(tx, operation):
        outcomes.record(tx, operation, outcomes.failure("not_sent"))
        return None
    elif is_first_sending:
        operation.send(now)
    if is_first_sending or not operation.call:  # After a restore, one may count as sent and have no call.
        operation.call = msgspec.to_builtins(_compose(tx, operation))
    operation.tries += 1
    operation.lease_until = operation.run_at = now + (ANSWER_LEASE if operation.kind in ANSWERS else LEASE)
    tx.save(operation)
    may_send = operation.status == Status.UNKNOWN and _key_is_remembered(operation) and not _is_abandoned(tx, operation)
    if may_send and is_first_sending and operation.kind == Kind.AUTHORIZE:
        payment = tx.get(Payment, operation.payment_id)
        if payment.screening == Payment.Screening.BEFORE_SENDING:
            return Claim(operation, is_first_sending, may_send, payment.token)
    return Claim(operation, is_first_sending, may_send)


def _has_cardholder(tx: Transaction, operation: Operation) -> bool:
    return operation.kind == Kind.AUTHORIZE and tx.get(Payment, operation.payment_id).cardholder_present


def _cardholder_has_left(tx: Transaction, operation: Operation) -> bool:
    return operation.created_at + CARDHOLDER_PATIENCE <= clock.now() and _has_cardholder(tx, operation)


def _is_abandoned(tx: Transaction, operation: Operation) -> bool:
    return operation.kind == Kind.AUTHORIZE and tx.get(Payment, operation.payment_id).abandoned


def fail_unsent_checkout(tx: Transaction, operation_id: UUID) -> None:
    operation = tx.get(Operation, operation_id)
    if operation.status == Status.QUEUED and _cardholder_has_left(tx, operation):
        outcomes.record(tx, operation, outcomes.failure("not_sent"))


def _key_age(operation: Operation) -> timedelta:
    return clock.now() - (operation.first_sent_at or operation.created_at)


def _key_is_remembered(operation: Operation) -> bool:
    return _key_age(operation) < ADAPTERS[operation.provider].key_lifetime - KEY_MARGIN


def may_be_sent_again(tx: Transaction, operation: Operation) -> bool:
    return (
        operation.status == Status.UNKNOWN and not _key_is_remembered(operation) and not _has_cardholder(tx, operation)
    )


def send_again(tx: Transaction, operation: Operation, why: str) -> None:
    """Under the same key, whose life starts anew. Should the provider still know it, it replays its answer."""
    operation.requeue()
    history.log(tx, operation, f"{operation.kind}.sent_again", why)
    queue.start(tx, operation)
    if operation.kind == Kind.AUTHORIZE:  # Its plan may have been cancelled meanwhile, and can now stop it.
        products.notify(tx, tx.get(Payment, operation.payment_id), operation)


def call_of(tx: Transaction, operation: Operation) -> Call:
    return msgspec.convert(operation.call, Call) if operation.call else _compose(tx, operation)


def _compose(tx: Transaction, operation: Operation) -> Call:
    """Made when its turn comes, since the request depends on how the earlier operations ended."""
    created_at = operation.first_sent_at or clock.now()
    if operation.call and operation.kind in (Kind.AUTHORIZE, Kind.PAYOUT):  # The settings may have changed since.
        return msgspec.structs.replace(msgspec.convert(operation.call, Call), created_at=created_at)
    call = Call(
        kind=Kind(operation.kind),
        key=str(operation.id),
        amount=operation.amount,
        currency=operation.currency,
        created_at=created_at,
    )
    if operation.kind in ANSWERS:
        dispute = tx.get(Dispute, operation.dispute)
        said = {"text": dispute.evidence_text, "defense_reason": dispute.defense_reason}
        return msgspec.structs.replace(call, dispute_reference=dispute.provider_reference, **said)
    if not operation.payment_id:
        return msgspec.structs.replace(call, payout_account=operation.payout_account)
    payment = tx.get(Payment, operation.payment_id)
    if operation.kind == Kind.AUTHORIZE:
        return msgspec.structs.replace(
            call,
            token=payment.token,
            customer=payment.customer,
            capture=payment.automatic,
            save=payment.product == Payment.Product.PLAN and payment.cardholder_present,
            without=() if payment.automatic else adapter(operation.provider).missing_features,
            cardholder_present=payment.cardholder_present,
        )
    return msgspec.structs.replace(
        call,
        payment_reference=payment.provider_reference,
        authorized_before=payment.authorized,
        captured_before=sum(
            done.amount for done in Operation.of(tx, payment, kind=Kind.CAPTURE, status=Status.SUCCEEDED)
        ),
        final=operation.final,
        multicapture=payment.multicapture,
    )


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


def record_reply(tx: Transaction, claim: Claim, outcome: Outcome) -> None:
    operation = tx.get(Operation, claim.operation.id)
    outcomes.record(tx, operation, outcome)
    if outcome.hold and not operation.is_open:
        external.follow_reply(tx, operation, outcome.hold)
    if not operation.is_open or operation.tries != claim.operation.tries:
        return
    operation.lease_until = None
    is_unknown = operation.status == Status.UNKNOWN
    if is_unknown and not claim.may_send and _settle_by_absence(tx, operation, outcome):
        return
    if operation.status in (Status.UNKNOWN, Status.PENDING) and outcome.result is Result.KEY_REFUSED:
        _take_next_key(tx, operation, outcome)
        return
    if claim.may_send and outcome.result in (Result.UNKNOWN, Result.TURNED_AWAY):
        history.log(tx, operation, f"{operation.kind}.{outcome.result}", outcome.detail)
    if outcome.result is Result.TURNED_AWAY and claim.is_first_sending and is_unknown:
        operation.requeue()
        if _is_abandoned(tx, operation):
            outcomes.record(tx, operation, outcomes.failure("cancelled"))
            return
    if operation.status in (Status.UNKNOWN, Status.PENDING) and not _key_is_remembered(operation):
        operation.attention = Attention.NO_OUTCOME
    operation.run_at = clock.now() + max(_gap(operation, outcome), timedelta(seconds=outcome.wait_seconds))
    tx.save(operation)
    if operation.status == Status.PENDING and operation.payment_id:
        queue.start_next(tx, tx.get(Payment, operation.payment_id))


def _take_next_key(tx: Transaction, operation: Operation, refusal: Outcome) -> None:
    """The refusal proves that the key moved nothing. A hold goes again at once, and a payout waits for funds."""
    age = clock.now() - operation.created_at
    if _is_abandoned(tx, operation) or age >= FUNDS_PATIENCE:
        outcomes.record(tx, operation, outcomes.failure("cancelled" if operation.payment_id else refusal.code))
        return
    call = msgspec.convert(operation.call, Call)
    without = tuple(Feature) if refusal.code == FEATURE_MISSING else call.without
    operation.call = msgspec.to_builtins(msgspec.structs.replace(call, refusals=call.refusals + 1, without=without))
    operation.requeue()
    operation.provider_reference = ""  # Adyen names a transfer before it refuses it.
    history.log(tx, operation, f"{operation.kind}.{refusal.code}", refusal.detail)
    if refusal.code == FEATURE_MISSING:
        queue.start(tx, operation)
    else:
        operation.failure_code = refusal.code
        operation.run_at = clock.now() + min(max(age / 4, timedelta(minutes=10)), timedelta(hours=6))
        tx.save(operation)


def _settle_by_absence(tx: Transaction, operation: Operation, found: Outcome) -> bool:
    """Acts on a look-up that found nothing, where that is enough. Says whether it did."""
    is_proven = found.result is Result.ABSENT and not tx.find(LostCall, operation.id)
    if _is_abandoned(tx, operation):
        # Nothing is sent again, so it needs no proof: a success that is reported later is given back.
        if not (is_proven or (found == NOT_FOUND and _key_age(operation) >= WEBHOOK_DELAY)):
            return False
        outcomes.record(tx, operation, outcomes.failure("cancelled"))
    elif not is_proven or _key_age(operation) < ADAPTERS[operation.provider].key_lifetime:
        return False
    elif _has_cardholder(tx, operation):
        outcomes.record(tx, operation, outcomes.failure("not_sent"))
    else:
        send_again(tx, operation, "The provider shows that it never got the call.")
    return True


def _gap(operation: Operation, outcome: Outcome) -> timedelta:
    """Grows with the operation's age. One that a webhook or a person should end is asked about less often."""
    if operation.attention and (outcome == NOT_FOUND or not operation.processing):
        return timedelta(hours=12)
    age = clock.now() - operation.created_at
    if operation.processing:
        return min(max(age / 10, timedelta(seconds=2)), timedelta(hours=1)) * random.uniform(0.8, 1)
    return min(max(age, queue.VERDICT_WAIT), timedelta(hours=6))
