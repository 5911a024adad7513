"""Finds what a provider's notice is about, and applies it."""

from msgspec.structs import replace

from core import clock
from core.ids import derived_id
from core.locks import locked
from core.money import display
from payments import disputes, effects, history, outcomes, turns
from payments.models import Dispute, Operation, Payment
from payments.models.operations import OperationStatus as Status
from payments.models.payments import PaymentStatus
from payments.providers.base import AnyNotice, DisputeNotice, HoldEnded, Kind, OperationNotice, Result


class Unmatched(Exception):
    """Not something that we know of, or not yet."""


def apply(provider: str, notice: AnyNotice) -> None:
    anchor = _anchor(provider, notice)
    with locked(Operation, anchor.id) as anchor:
        if not anchor.payment_id:
            if not isinstance(notice, OperationNotice) or notice.kind is not Kind.PAYOUT:
                raise Unmatched("It names a payout, but is not about one.")
            _record(anchor, notice)
            return
        payment = Payment.load(anchor.payment_id)
        match notice:
            case OperationNotice():
                if operation := _operation_for(payment, notice):
                    _record(operation, notice)
            case HoldEnded():
                _end_hold(payment, notice)
            case DisputeNotice():
                _require_answer(payment, notice.currency)
                disputes.apply(payment, _naming_its_dispute(payment, notice))


def _anchor(provider: str, notice: AnyNotice) -> Operation:
    """Any operation of the payment or payout in question."""
    references = [notice.payment_reference]
    if isinstance(notice, OperationNotice):
        if (keyed := Operation.find(notice.key)) and keyed.provider == provider:
            return keyed
        references.append(notice.outcome.reference)
    keyed = Operation.find(notice.key) if isinstance(notice, HoldEnded) else None
    if keyed and (keyed.provider, keyed.kind) == (provider, Kind.AUTHORIZE) and not keyed.is_named:
        return keyed
    ours = Operation.objects.filter(provider=provider)
    if isinstance(notice, DisputeNotice):
        known = Dispute.objects.filter(provider_reference=notice.reference).values("payment")
        if not notice.payment_reference and (operation := ours.filter(payment__in=known).first()):
            return operation
        references.append(notice.reference)
    if operation := ours.filter(provider_reference__in=list(filter(None, references))).first():
        return operation
    raise Unmatched("No payment or payout has this reference.")


def _operation_for(payment: Payment, notice: OperationNotice) -> Operation | None:
    # An automatic capture is part of its authorization here, though the provider may report it apart.
    kind = Kind.AUTHORIZE if notice.kind is Kind.CAPTURE and payment.automatic else notice.kind
    candidates = Operation.of(payment, kind=kind)
    if kind is Kind.AUTHORIZE:
        return candidates[0]
    for operation in candidates:
        if str(operation.id) == notice.key or "" != notice.outcome.reference == operation.provider_reference:
            return operation
    may_be_ours = notice.key or kind is not Kind.REFUND  # A refund of ours always comes back with some reference.
    if may_be_ours and any(operation.status == Status.UNKNOWN for operation in candidates):
        raise Unmatched("It may be the answer to a call whose reference we have yet to learn.")
    if notice.outcome.result is not Result.SUCCEEDED and not notice.reversal:
        return None  # Someone else's attempt, which has moved no money.
    if kind is not Kind.REFUND or not notice.amount:
        raise Unmatched(f"We asked for no such {kind}.")
    _require_answer(payment, notice.currency)
    # Made at the provider's dashboard. It is stored as failed, so that it counts only once it succeeds.
    return turns.add(
        payment,
        derived_id(payment.subledger, payment.id, "external", notice.outcome.reference),
        Kind.REFUND,
        notice.amount,
        external=True,
        status=Status.FAILED,
        ended_at=clock.now(),
        provider_reference=notice.outcome.reference,
    )


def _naming_its_dispute(payment: Payment, notice: DisputeNotice) -> DisputeNotice:
    """Adyen's later news of a dispute may carry the payment's reference in place of the dispute's."""
    if notice.payment_reference or notice.reference != payment.provider_reference:
        return notice
    alike = Dispute.where(payment.subledger, payment_id=payment.id)
    if len(alike) > 1:
        alike = [dispute for dispute in alike if dispute.amount == notice.amount]
    if len(alike) != 1:
        raise Unmatched("It does not say which dispute it is about.")
    return replace(notice, reference=alike[0].provider_reference)


def _require_answer(payment: Payment, currency: str) -> None:
    if not payment.authorized:
        raise Unmatched(f"The payment is {payment.status}.")
    if currency != payment.currency:
        raise Unmatched(f"It is in {currency}, and the payment is in {payment.currency}.")


def _record(operation: Operation, notice: OperationNotice) -> None:
    # A plain failure undoes a success too, such as one that a person recorded, if it names the very same thing.
    reversal = notice.reversal or (
        operation.status == Status.SUCCEEDED
        and notice.outcome.result in outcomes.FAILURES
        and notice.outcome.reference == operation.provider_reference
    )
    moves_money = notice.outcome.result is Result.SUCCEEDED or reversal
    differs = notice.amount is not None and (notice.amount, notice.currency) != (operation.amount, operation.currency)
    if moves_money and differs and operation.kind != Kind.CANCEL:
        raise Unmatched(f"Its amount is not the {display(operation.amount, operation.currency)} that we asked for.")
    if (
        notice.kind is Kind.AUTHORIZE
        and operation.is_named
        and operation.provider_reference != notice.outcome.reference
    ):
        raise Unmatched("The provider has a second payment under our reference.")
    outcome = notice.outcome
    if notice.kind != operation.kind:  # News of an automatic capture, whose own reference is not the payment's.
        outcome = replace(outcome, reference=notice.payment_reference)
    outcomes.record(operation, outcome, reported_at=notice.occurred_at, reversal=reversal)


def _end_hold(payment: Payment, notice: HoldEnded) -> None:
    ending = PaymentStatus.EXPIRED if notice.expired else PaymentStatus.CANCELLED
    if payment.processing and not notice.key:
        raise Unmatched("The payment is still processing.")
    if payment.processing or payment.status == PaymentStatus.REQUIRES_ACTION:
        asked = Operation.of(payment, kind=Kind.CANCEL)
        outcomes.record(Operation.of(payment)[0], outcomes.failure(asked[0].reason if asked else ending.value))
    elif payment.remaining:
        amount = effects.release(payment, ending)
        history.note(payment, f"hold.{ending}", amount, detail="Ended by the provider.")
