"""Finds what a provider's notice is about, and applies it."""

from msgspec.structs import replace

from core.db.records import folds_like
from core.db.transaction import Transaction, reading
from core.ids import parse_id
from core.models import Subledger
from core.money import display
from payments.disputes import services as disputes
from payments.models import Dispute, Operation, Payment
from payments.models.operations import OperationStatus as Status
from payments.models.payments import PaymentStatus
from payments.operations import external, outcomes
from payments.operations.external import Unmatched
from payments.providers.base import (
    AnyNotice,
    DisputeNotice,
    HoldChanged,
    HoldEnded,
    Kind,
    OperationNotice,
    Result,
    Unclear,
)


class NotOurs(Exception):
    """Nothing connects it with Quittance. Other applications may use the same account."""


def apply(tx: Transaction, provider: str, notice: AnyNotice) -> None:
    if isinstance(notice, Unclear) and notice.unreadable:
        raise Unmatched(notice.problem)
    anchor = find_anchor(provider, notice)
    if not anchor and (notice.marked or looks_like_our_key(notice.key) or Operation.with_id(notice.key).exists()):
        raise Unmatched("No payment or payout has this reference.")
    if not anchor:
        raise NotOurs
    tx.lock(Subledger.of(anchor.id))
    apply_at(tx, tx.get(Operation, anchor.id), notice)


def apply_at(tx: Transaction, anchor: Operation, notice: AnyNotice) -> None:
    """`anchor` is any operation of the payment or payout in question, and its subledger is held."""
    if isinstance(notice, Unclear):
        raise Unmatched(notice.problem)
    if not anchor.payment_id:
        _follow_payout(tx, anchor, notice)
        return
    payment = tx.get(Payment, anchor.payment_id)
    match notice:
        case OperationNotice():
            _follow_operation(tx, payment, notice)
        case HoldEnded():
            _end_hold(tx, payment, PaymentStatus.EXPIRED if notice.expired else PaymentStatus.CANCELLED, notice.key)
        case HoldChanged():
            external.follow_totals(tx, payment, notice.hold)
        case DisputeNotice():
            external.require_authorized(payment, notice.currency)
            disputes.apply(tx, payment, _naming_its_dispute(tx, payment, notice))


def looks_like_our_key(key: str) -> bool:
    """Ours are hashes, so few of them have the version bits of the UUIDs that other applications make."""
    parsed = parse_id(key)
    return bool(parsed and str(parsed) == key and parsed.version not in (1, 4, 7))


def own_reference(notice: AnyNotice) -> str:
    """The provider's ID of the very thing that the notice is about, as a report's row would give it."""
    if isinstance(notice, OperationNotice):
        return notice.outcome.charge_reference or notice.outcome.reference
    return notice.reference if isinstance(notice, DisputeNotice) else notice.payment_reference


def find_anchor(provider: str, notice: AnyNotice) -> Operation | None:
    with reading() as tx:
        keyed = tx.find(Operation, notice.key)
    if keyed and keyed.provider == provider:
        ends_unnamed = isinstance(notice, HoldEnded) and keyed.kind == Kind.AUTHORIZE and not keyed.is_named
        if ends_unnamed or isinstance(notice, OperationNotice | Unclear):
            return keyed
    ours = Operation.objects.filter(provider=provider)
    if isinstance(notice, DisputeNotice) and not notice.payment_reference:
        known = Dispute.objects.filter(provider_reference=notice.reference).values("payment")
        if operation := ours.filter(payment__in=known).first():
            return operation
    name = notice.payment_reference
    own = notice.outcome.reference if isinstance(notice, OperationNotice) else own_reference(notice)
    if operation := ours.filter(provider_reference__in=list(filter(None, [name, own]))).first():
        return operation
    if not name:
        return None
    charged = Payment.objects.filter(folds_like("charge_reference", name), charge_reference=name, provider=provider)
    return next((Operation.with_id(payment.authorization_id).first() for payment in charged[:1]), None)


def _follow_payout(tx: Transaction, payout: Operation, notice: AnyNotice) -> None:
    if not isinstance(notice, OperationNotice) or notice.kind is not Kind.PAYOUT:
        raise Unmatched("It names a payout, but is not about one.")
    if notice.reversal and notice.amount and notice.amount < payout.amount and notice.currency == payout.currency:
        external.return_part(tx, payout, notice.outcome.reference, notice.amount)
    else:
        _record(tx, payout, notice)


def _follow_operation(tx: Transaction, payment: Payment, notice: OperationNotice) -> None:
    if operation := named_operation(tx, payment, notice):
        _record(tx, operation, notice)
        return
    # A refund of ours always comes back with some reference.
    may_be_ours = notice.key or notice.kind is not Kind.REFUND
    if may_be_ours and Operation.of(tx, payment, kind=notice.kind, status=Status.UNKNOWN):
        raise Unmatched("It may be the answer to a call whose reference we have yet to learn.")
    if notice.by_amount:
        alike = Operation.of(tx, payment, kind=notice.kind, amount=notice.amount)
        if len(alike) != 1:
            raise Unmatched(f"It does not say which {notice.kind} it undoes.")
        _record(tx, alike[0], replace(notice, outcome=replace(notice.outcome, reference="")))
    elif notice.outcome.result is Result.SUCCEEDED or notice.reversal:  # Any other attempt has moved no money.
        _follow_external(tx, payment, notice)


def named_operation(tx: Transaction, payment: Payment, notice: OperationNotice) -> Operation | None:
    # An automatic capture is part of its authorization here, though the provider may report it apart.
    if notice.kind is Kind.AUTHORIZE or (notice.kind is Kind.CAPTURE and payment.automatic):
        return tx.get(Operation, payment.authorization_id)
    references = {notice.outcome.reference, notice.payment_reference if notice.by_amount else ""} - {""}
    for operation in Operation.of(tx, payment, kind=notice.kind):
        if str(operation.id) == notice.key or operation.provider_reference in references:
            return operation
    return None


def _follow_external(tx: Transaction, payment: Payment, notice: OperationNotice) -> None:
    """Someone did it at the provider's dashboard, or through the API with a program of their own."""
    if notice.payment_reference not in ("", payment.provider_reference, payment.charge_reference):
        raise Unmatched("It has our reference, but names a payment that we do not know.")
    if notice.kind is Kind.CANCEL or _is_release(payment, notice):
        if payment.automatic and payment.captured:  # The provider had not yet passed the capture on.
            failure = outcomes.failure(outcomes.CAPTURE_FAILED, "Cancelled at the provider.")
            outcomes.record(
                tx, tx.get(Operation, payment.authorization_id), failure, reported_at=notice.occurred_at, reversal=True
            )
        else:
            _end_hold(tx, payment, PaymentStatus.CANCELLED)
        return
    external.require_authorized(payment, notice.currency)
    reference, amount = notice.outcome.reference, notice.amount
    if notice.kind is Kind.INCREMENT and notice.new_total is not None and not payment.automatic:
        external.adjust_hold(tx, payment, notice.new_total, reference, notice.occurred_at)
    elif notice.kind not in (Kind.CAPTURE, Kind.REFUND) or not amount:
        raise Unmatched(f"We asked for no such {notice.kind}.")
    elif notice.kind is Kind.CAPTURE and not notice.reversal:
        _record(tx, external.add_capture(tx, payment, amount, reference, final=not payment.multicapture), notice)
    elif notice.kind is Kind.REFUND and not (payment.automatic or Operation.of(tx, payment, kind=Kind.CAPTURE)):
        raise Unmatched("It refunds a capture that we have not heard of.")
    elif notice.kind is Kind.REFUND and not notice.reversal:
        _record(tx, external.add_refund(tx, payment, amount, reference), notice)
    else:
        _record(tx, external.add(tx, payment, notice.kind, amount, reference, final=not payment.multicapture), notice)


def _is_release(payment: Payment, notice: OperationNotice) -> bool:
    """Whether a "refund" is just the uncaptured rest of a hold. Where a true one passes for that, its row books it."""
    if notice.kind is not Kind.REFUND or notice.moves_money or notice.reversal or payment.automatic:
        return False
    is_the_rest = notice.amount == payment.authorized - payment.captured
    return is_the_rest and (notice.moves_money is False or not payment.captured)


def _naming_its_dispute(tx: Transaction, payment: Payment, notice: DisputeNotice) -> DisputeNotice:
    """Adyen's later news of a dispute may carry the payment's reference in place of the dispute's."""
    if notice.payment_reference or notice.reference != payment.provider_reference:
        return notice
    alike = tx.filter(Dispute, payment.subledger, payment_id=payment.id)
    if len(alike) > 1:
        alike = [dispute for dispute in alike if dispute.amount == notice.amount]
    if len(alike) != 1:
        raise Unmatched("It does not say which dispute it is about.")
    return replace(notice, reference=alike[0].provider_reference)


def _record(tx: Transaction, operation: Operation, notice: OperationNotice) -> None:
    has_succeeded, result = operation.status == Status.SUCCEEDED, notice.outcome.result
    is_same = notice.outcome.reference == operation.provider_reference
    # A plain failure undoes a success too, if it names the very same thing or is the provider's first word on a change.
    is_first_word = operation.kind != Kind.AUTHORIZE and not operation.reported_at
    reversal = notice.reversal or (has_succeeded and result in outcomes.FAILURES and (is_same or is_first_word))
    moves_money = result is Result.SUCCEEDED or reversal
    differs = notice.amount is not None and (notice.amount, notice.currency) != (operation.amount, operation.currency)
    if moves_money and differs and operation.kind != Kind.CANCEL:
        raise Unmatched(f"Its amount is not the {display(operation.amount, operation.currency)} that we asked for.")
    if operation.is_named and not is_same and notice.kind == operation.kind:
        if notice.kind is Kind.AUTHORIZE:
            raise Unmatched("The provider has a second payment under our reference.")
        if has_succeeded and result is Result.SUCCEEDED:
            raise Unmatched(f"Either the {notice.kind} was made twice, or a person gave it a wrong reference.")
    outcome = notice.outcome
    if notice.kind != operation.kind:  # News of an automatic capture, whose own reference is not the payment's.
        outcome = replace(outcome, reference=notice.payment_reference)
    outcomes.record(tx, operation, outcome, reported_at=notice.occurred_at, reversal=reversal)


def _end_hold(tx: Transaction, payment: Payment, ending: PaymentStatus, key: str = "") -> None:
    if payment.processing and not key:
        raise Unmatched("The payment is still processing.")
    if payment.processing or payment.status == PaymentStatus.REQUIRES_ACTION:
        asked = Operation.of(tx, payment, kind=Kind.CANCEL)
        outcomes.record(
            tx,
            tx.get(Operation, payment.authorization_id),
            outcomes.failure(asked[0].reason if asked else ending.value),
        )
    else:
        external.end_hold(tx, payment, ending)
