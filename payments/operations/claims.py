"""Before a call: whether an operation may be sent, and its exact request, committed first."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import msgspec

from core import clock
from core.db.transaction import Transaction
from payments import history, products
from payments.models import Dispute, LostCall, Operation, Payment, ProviderPause
from payments.models.operations import OperationStatus as Status
from payments.operations import outcomes, queue
from payments.providers.base import ANSWERS, Call, Kind
from payments.routing import ADAPTERS, adapter

LEASE = timedelta(seconds=30)  # Longer than an adapter's time-outs.
ANSWER_LEASE = timedelta(minutes=2)  # An answer to a dispute takes several calls, and uploads files.
KEY_MARGIN = timedelta(hours=1)  # Room for clock drift and a stalled worker before a provider forgets a key.
CARDHOLDER_PATIENCE = timedelta(minutes=10)  # After this they have left, and would not expect the charge.


@dataclass(frozen=True)
class Claim:
    operation: Operation
    is_first_sending: bool
    may_send: bool
    token_to_judge: str = ""  # Set where a rule needs the card's fingerprint before the call is sent.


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
    may_send = operation.status == Status.UNKNOWN and key_is_remembered(operation) and not is_abandoned(tx, operation)
    if may_send and is_first_sending and operation.kind == Kind.AUTHORIZE:
        payment = tx.get(Payment, operation.payment_id)
        if payment.screening == Payment.Screening.BEFORE_SENDING:
            return Claim(operation, is_first_sending, may_send, payment.token)
    return Claim(operation, is_first_sending, may_send)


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


def has_cardholder(tx: Transaction, operation: Operation) -> bool:
    return operation.kind == Kind.AUTHORIZE and tx.get(Payment, operation.payment_id).cardholder_present


def _cardholder_has_left(tx: Transaction, operation: Operation) -> bool:
    return operation.created_at + CARDHOLDER_PATIENCE <= clock.now() and has_cardholder(tx, operation)


def is_abandoned(tx: Transaction, operation: Operation) -> bool:
    return operation.kind == Kind.AUTHORIZE and tx.get(Payment, operation.payment_id).abandoned


def fail_unsent_checkout(tx: Transaction, operation_id: UUID) -> None:
    operation = tx.get(Operation, operation_id)
    if operation.status == Status.QUEUED and _cardholder_has_left(tx, operation):
        outcomes.record(tx, operation, outcomes.failure("not_sent"))


def key_age(operation: Operation) -> timedelta:
    return clock.now() - (operation.first_sent_at or operation.created_at)


def key_is_remembered(operation: Operation) -> bool:
    return key_age(operation) < ADAPTERS[operation.provider].key_lifetime - KEY_MARGIN


def may_be_sent_again(tx: Transaction, operation: Operation) -> bool:
    return operation.status == Status.UNKNOWN and not key_is_remembered(operation) and not has_cardholder(tx, operation)


def send_again(tx: Transaction, operation: Operation, why: str) -> None:
    """Under the same key, whose life starts anew. Should the provider still know it, it replays its answer."""
    operation.requeue()
    history.log(tx, operation, f"{operation.kind}.sent_again", why)
    queue.start(tx, operation)
    if operation.kind == Kind.AUTHORIZE:  # Its plan may have been cancelled meanwhile, and can now stop it.
        products.notify(tx, tx.get(Payment, operation.payment_id), operation)
