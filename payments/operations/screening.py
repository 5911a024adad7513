"""Keeps what a provider tells of a payment's method, and judges a card that only now is known by its fingerprint."""

import msgspec

from core.db.transaction import Transaction
from core.ids import derived_id
from payments import history, risk
from payments.models import Operation, Payment
from payments.operations import postings, queue
from payments.providers.base import Kind, Outcome, Result
from payments.providers.methods import Method


def learn(tx: Transaction, operation: Operation, outcome: Outcome) -> None:
    """Call it before the outcome is booked. A repeated outcome can still bring a detail that the first one lacked."""
    if not (outcome.method and operation.payment_id):
        return
    if operation.kind == Kind.REFUND:
        operation.bank_reference = outcome.method.acquirer_reference or operation.bank_reference
    elif operation.kind in (Kind.AUTHORIZE, Kind.CAPTURE):
        payment = tx.get(Payment, operation.payment_id)
        is_approval = (operation.kind, outcome.result) == (Kind.AUTHORIZE, Result.SUCCEEDED)
        keep_method(payment, outcome.method, replace=is_approval)
        if is_approval:
            judge(tx, payment)


def keep_method(payment: Payment, method: Method, *, replace: bool = False) -> None:
    """Only an approval replaces what is known, since other news may be of an earlier attempt."""
    known, told = payment.method or {}, msgspec.to_builtins(method)
    payment.method = merged = known | told if replace else told | known
    payment.fingerprint = merged.get("fingerprint", payment.fingerprint)


def judge(tx: Transaction, payment: Payment) -> None:
    """Once an approval is booked it is too late, since the product has been told."""
    if payment.screening and payment.fingerprint and not payment.authorized:
        payment.rejected_by = risk.objection_to_card(tx, payment)
        payment.screening = ""


def give_back(tx: Transaction, payment: Payment) -> None:
    """Returns what the provider approved on a card that a rule rejects. Nothing was credited for it."""
    kind, amount = Kind.REFUND, payment.refundable
    if payment.remaining:
        kind, amount = Kind.CANCEL, postings.release(tx, payment, Payment.Status.BLOCKED)
    elif amount:
        postings.accept_refund(tx, payment, amount)
    else:
        return
    # A capture that fails late can still succeed later, and is then refunded anew.
    undo_id = derived_id(payment.subledger, payment.id, "rejected", len(Operation.of(tx, payment, kind=kind)))
    operation = queue.queue(tx, payment, undo_id, kind, amount, reason=payment.rejected_by)
    history.note_operation(tx, payment, operation, f"{kind}.requested", operation.reason)
