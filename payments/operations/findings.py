"""What a person decides about an operation that its provider has left without an outcome."""

from django.conf import settings
from msgspec.structs import replace

from core.db.records import folds_like
from core.db.transaction import Transaction, reading
from core.refusals import Invalid, Refusal, Refused
from payments import history
from payments.models import Dispute, Operation, Payment, ProviderEvent
from payments.models.operations import OperationStatus as Status
from payments.operations import claims, outcomes
from payments.providers.base import ANSWERS, Kind, Outcome, Result, WrongReference
from payments.routing import adapter

NEED_A_REFERENCE = (Kind.AUTHORIZE, Kind.REFUND, Kind.PAYOUT)


def check_with_provider(operation: Operation, *, succeeded: bool, reference: str = "") -> Outcome:
    """Refuses a finding that the provider contradicts. It calls the provider, so hold no transaction."""
    if operation.provider not in settings.PROVIDERS:
        return Outcome(result=Result.UNKNOWN)  # It is no longer connected, so the person's word stands.
    provider, name = adapter(operation.provider), operation.get_provider_display()
    with reading() as tx:
        call = claims.call_of(tx, operation)
    reference = reference or (operation.provider_reference if operation.is_open else "")
    try:
        if call.kind in ANSWERS:
            found = provider.disputes.look_up(call)
        else:
            found = provider.verify(call, reference) if succeeded and reference else provider.look_up(call, reference)
    except WrongReference as wrong:
        raise Invalid("reference", f"{name} says that {wrong}") from None
    if succeeded and found.result not in (Result.SUCCEEDED, Result.UNKNOWN):
        raise Invalid("finding", f"{name} says that it has not succeeded")
    if not succeeded and found.result in (Result.SUCCEEDED, Result.PENDING):
        raise Invalid("finding", f"{name} has it, and it has not failed")
    return found


def resolve(
    tx: Transaction, operation: Operation, *, succeeded: bool, reference: str, reason: str, found: Outcome | None = None
) -> None:
    """`found` is what `check_with_provider` returned. The provider's own later word overrules the finding."""
    if not operation.is_open:
        raise Refused(Refusal.ALREADY_RESOLVED)
    if succeeded and operation.status == Status.QUEUED:
        raise Invalid("finding", "It was never sent, so it cannot have succeeded")
    if operation.is_named and reference not in ("", operation.provider_reference):
        raise Invalid("reference", f"The provider has named it {operation.provider_reference}")
    _record(tx, operation, succeeded, reference, reason, found)


def correct(
    tx: Transaction, operation: Operation, *, succeeded: bool, reference: str, reason: str, found: Outcome | None = None
) -> None:
    """Replaces an earlier finding, which may have had the wrong reference or the wrong outcome."""
    is_new_outcome = succeeded != (operation.status == Status.SUCCEEDED)
    is_new_reference = succeeded and reference not in ("", operation.provider_reference)
    if not (is_new_outcome or is_new_reference):
        raise Refused(Refusal.ALREADY_RESOLVED, "That is how it is booked already.")
    if is_new_reference:
        _rename(tx, operation, _unclaimed(tx, operation, reference), reason, found)
    if is_new_outcome:
        _record(tx, operation, succeeded, reference, reason, found)


def send_again(tx: Transaction, operation: Operation, reason: str) -> None:
    """On a person's word that the provider never got it."""
    if not claims.may_be_sent_again(tx, operation):
        raise Refused(Refusal.ALREADY_RESOLVED, "It has an outcome, or is still repeated by itself.")
    claims.send_again(tx, operation, reason)


def _record(
    tx: Transaction, operation: Operation, succeeded: bool, reference: str, reason: str, found: Outcome | None
) -> None:
    if succeeded:
        reference = _unclaimed(tx, operation, reference)
        if operation.kind in NEED_A_REFERENCE and not (reference or operation.is_named):
            raise Invalid("reference", "A success needs the provider's reference")
        confirmed = found if found and found.result is Result.SUCCEEDED else Outcome(result=Result.SUCCEEDED)
        outcome = replace(confirmed, reference=reference, detail=reason)
    else:
        outcome = outcomes.failure(outcomes.RESOLVED_BY_STAFF, reason)
    outcomes.record(tx, operation, outcome, reversal=not succeeded and operation.status == Status.SUCCEEDED)
    operation.reported_at = None
    tx.save(operation)


def _unclaimed(tx: Transaction, operation: Operation, reference: str) -> str:
    """With another payment's reference, a later refund would reach that other customer's card."""
    payment = tx.get(Payment, operation.payment_id) if operation.payment_id else None
    if not reference or (
        payment and operation.kind not in NEED_A_REFERENCE and reference == payment.provider_reference
    ):
        return ""  # A change to a hold may have no reference but its payment's.
    others = Operation.objects.filter(folds_like("provider_reference", reference), provider=operation.provider)
    holders = [
        others.filter(provider_reference__iexact=reference).exclude(pk=operation.pk),
        Payment.objects.filter(folds_like("charge_reference", reference), charge_reference__iexact=reference),
        Dispute.objects.filter(folds_like("provider_reference", reference), provider_reference__iexact=reference),
        # Another application's. One that is still tried may yet turn out to be about this very call.
        ProviderEvent.objects.filter(status=ProviderEvent.Status.NOT_OURS, subject=reference, run_at=None),
    ]
    if any(rows.exists() for rows in holders):
        raise Invalid("reference", "Another payment, refund, payout or dispute has this reference")
    return reference


def _rename(tx: Transaction, operation: Operation, reference: str, reason: str, found: Outcome | None) -> None:
    was, operation.provider_reference = operation.provider_reference, reference
    tx.save(operation)
    if operation.kind == Kind.AUTHORIZE:
        payment = tx.get(Payment, operation.payment_id)
        payment.provider_reference, payment.charge_reference = reference, found.charge_reference if found else ""
        tx.save(payment)
    history.log(tx, operation, f"{operation.kind}.corrected", f"The reference was {was or 'missing'}. {reason}")
