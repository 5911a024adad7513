"""After a call: records the reply and, if the operation is still open, decides when and how to go on."""

import random
from datetime import timedelta

import msgspec

from core import clock
from core.db.transaction import Transaction
from payments import history
from payments.models import LostCall, Operation, Payment
from payments.models.operations import Attention
from payments.models.operations import OperationStatus as Status
from payments.operations import external, outcomes, queue
from payments.operations.claims import Claim, has_cardholder, is_abandoned, key_age, key_is_remembered, send_again
from payments.providers.base import Call, Feature, Outcome, Result
from payments.providers.outcomes import FEATURE_MISSING, NOT_FOUND
from payments.routing import ADAPTERS

FUNDS_PATIENCE = timedelta(days=30)  # After this, a payout that the provider's balance does not cover fails.
WEBHOOK_DELAY = timedelta(minutes=1)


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
        if is_abandoned(tx, operation):
            outcomes.record(tx, operation, outcomes.failure("cancelled"))
            return
    if operation.status in (Status.UNKNOWN, Status.PENDING) and not key_is_remembered(operation):
        operation.attention = Attention.NO_OUTCOME
    operation.run_at = clock.now() + max(_gap(operation, outcome), timedelta(seconds=outcome.wait_seconds))
    tx.save(operation)
    if operation.status == Status.PENDING and operation.payment_id:
        queue.start_next(tx, tx.get(Payment, operation.payment_id))


def _take_next_key(tx: Transaction, operation: Operation, refusal: Outcome) -> None:
    """The refusal proves that the key moved nothing. A hold goes again at once, and a payout waits for funds."""
    age = clock.now() - operation.created_at
    if is_abandoned(tx, operation) or age >= FUNDS_PATIENCE:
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
    if is_abandoned(tx, operation):
        # Nothing is sent again, so it needs no proof: a success that is reported later is given back.
        if not (is_proven or (found == NOT_FOUND and key_age(operation) >= WEBHOOK_DELAY)):
            return False
        outcomes.record(tx, operation, outcomes.failure("cancelled"))
    elif not is_proven or key_age(operation) < ADAPTERS[operation.provider].key_lifetime:
        return False
    elif has_cardholder(tx, operation):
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
