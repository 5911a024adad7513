"""Books the movements that only a report's row has told of, as their webhooks would have. The rows then match.

A row that could be a repeat of something that is booked, or a wrong version of it, is left as a break.
"""

from collections import defaultdict
from datetime import UTC, datetime, time
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from core.db.transaction import Transaction, locking
from core.ids import parse_id, subledger_of
from core.jobs import each
from core.models import Subledger
from ledger.chart import Code
from ledger.models import Entry
from payments.disputes import services as disputes
from payments.models import Operation, Payment
from payments.models.operations import OperationStatus as Status
from payments.operations import external, outcomes
from payments.operations.external import Unmatched
from payments.providers.base import DisputeNotice, DisputeStatus, Hold, Kind, OperationNotice, Outcome, Result
from payments.providers.reports.lines import LineKind
from payments.reconciliation import outstanding
from payments.reconciliation.models import Break, Match, Row, subledger_for
from payments.routing import ADAPTERS
from payments.webhooks import matching

READ_TOGETHER = 2000
DETAIL = "A settlement report holds it."
# The operation that a row is about, and the code of its failure if the row undoes it.
OPERATIONS: dict[str, tuple[Kind, str]] = {
    LineKind.CAPTURE: (Kind.CAPTURE, ""),
    LineKind.CAPTURE_FAILED: (Kind.CAPTURE, outcomes.CAPTURE_FAILED),
    LineKind.REFUND: (Kind.REFUND, ""),
    LineKind.REFUND_FAILED: (Kind.REFUND, "refund_failed"),
    LineKind.PAYOUT: (Kind.PAYOUT, ""),
    LineKind.PAYOUT_FAILED: (Kind.PAYOUT, "payout_returned"),
}
INCOMING = (LineKind.CAPTURE, LineKind.REFUND_FAILED, LineKind.CHARGEBACK_REVERSED, LineKind.PAYOUT_FAILED)


def book_unmatched_rows(provider: str) -> int:
    """Returns how many payments and payouts it changed."""
    changed: list[UUID] = []

    def mend(subject: UUID) -> None:
        # With both locks, no webhook or import can come between what is read here and what is booked.
        with locking(subledger_for(provider), Subledger.of(subject)) as tx:
            before = _entries(subject).count()
            _book(tx, provider, subject, list(_unmatched(provider).filter(id__in=by_subject[subject])))
            if _entries(subject).count() > before:
                changed.append(subject)

    by_subject = _by_subject(provider)
    each(by_subject, mend)
    return len(changed)


def _unmatched(provider: str) -> QuerySet[Row]:
    subledger = subledger_for(provider).id
    kinds = [Break.Kind.THEIRS_ONLY, Break.Kind.DUPLICATE, Break.Kind.OTHER_AMOUNT]
    breaks = Break.within(subledger).filter(status=Break.Status.OPEN, kind__in=kinds)
    booked_version = Row.within(subledger).filter(key=OuterRef("key"), booked=True)
    rows = Row.within(subledger).filter(~Exists(booked_version), id__in=breaks.values("row"), copy=1)
    return rows.order_by("day", "line", "id")


def _by_subject(provider: str) -> dict[UUID, list[int]]:
    """The rows' IDs by payment or payout. It reads in bulk, so that a file full of breaks takes no lock for each."""
    by_subject = defaultdict(list)
    rows = iter(_unmatched(provider).exclude(cause=None, our_key="").values_list("id", "kind", "cause", "our_key"))
    while batch := list(islice(rows, READ_TOGETHER)):
        keys = [key for *_, cause, our_key in batch if not cause and (key := parse_id(our_key))]
        keyed = {
            str(found.id): found.payment_id or found.id
            for found in Operation.with_ids(keys)
            if found.provider == provider
        }
        payments = Payment.with_ids([cause for _, _, cause, _ in batch if cause])
        complete = {payment.id for payment in payments if payment.automatic and payment.captured}
        for row_id, kind, cause, our_key in batch:
            if (subject := cause or keyed.get(our_key)) and not (kind == LineKind.CAPTURE and subject in complete):
                by_subject[subject].append(row_id)
    return by_subject


def _entries(subject: UUID) -> QuerySet[Entry]:
    return Entry.within(subledger_of(subject)).filter(cause=subject, account=Code.CLEARING)


def _book(tx: Transaction, provider: str, subject: UUID, rows: list[Row]) -> None:
    kinds = dict(_entries(subject).values_list("id", "kind"))
    matched = set(
        Match.within(subledger_for(provider).id).filter(entry__in=list(kinds)).values_list("entry", flat=True)
    )
    # A row with no reference of its own may be about any movement of its kind that no row has settled.
    unsettled = {kind.removesuffix("_confirmed") for entry, kind in kinds.items() if entry not in matched}
    released = sum(row.amount for row in rows if row.kind == LineKind.RELEASE)
    capture_is_in_doubt = LineKind.CAPTURE in unsettled and any(row.kind == LineKind.CAPTURE for row in rows)
    for row in {row.key: row for row in rows}.values():
        if row.kind == LineKind.CAPTURE:
            row.amount += released
        has_its_sign = row.amount > 0 if row.kind in INCOMING else row.amount < 0
        # Beside a capture of more than we captured, a "refund" may be the rest of the hold.
        if not has_its_sign or (row.kind == LineKind.REFUND and capture_is_in_doubt):
            continue
        for candidate in [row, *_displacers(provider, subject, row)]:
            if _try(tx, subject, candidate, may_repeat=row.kind in unsettled):
                break


def _displacers(provider: str, subject: UUID, row: Row) -> list[Row]:
    """Rows match by amount, so the row of a movement that we missed may have taken this one's entry."""
    if row.problem != Break.Kind.DUPLICATE or row.kind not in (LineKind.CAPTURE, LineKind.REFUND):
        return []
    alike = list(outstanding.rows_of(provider, subject).filter(kind=row.kind, amount=row.amount))
    return [] if row.reference in {other.reference for other in alike} else alike


def _try(tx: Transaction, subject: UUID, row: Row, *, may_repeat: bool) -> bool:
    before = _entries(subject).count()
    try:
        with transaction.atomic():
            if payment := tx.find(Payment, subject):
                _book_on_payment(tx, payment, row, may_repeat=may_repeat)
            else:
                _book_on_payout(tx, tx.get(Operation, subject), row, may_repeat=may_repeat)
    except Unmatched:
        return False
    return _entries(subject).count() > before


def _notice(row: Row, **changes: Any) -> OperationNotice:
    """A row has only a day. A success counts from its start, so that no failure of that day is taken for older."""
    kind, failure = OPERATIONS[row.kind]
    result = Result.FAILED_FOR_GOOD if failure else Result.SUCCEEDED
    fields: dict[str, Any] = {
        "id": row.key,
        "occurred_at": datetime.combine(row.day, time.max if failure else time.min, UTC),
        "key": row.our_key,
        "kind": kind,
        "outcome": Outcome(result=result, reference=row.reference, code=failure, detail=DETAIL),
        "amount": abs(row.amount),
        "currency": row.currency,
        "reversal": bool(failure),
    }
    return OperationNotice(**fields | changes)


def _book_on_payout(tx: Transaction, payout: Operation, row: Row, *, may_repeat: bool) -> None:
    is_its_own = row.cause or (row.reference and not payout.is_named)
    if row.kind == LineKind.PAYOUT and is_its_own and payout.status != Status.QUEUED:
        matching.apply_at(tx, payout, _notice(row))
    elif row.kind == LineKind.PAYOUT_FAILED and row.cause and not may_repeat and row.problem != Break.Kind.DUPLICATE:
        matching.apply_at(tx, payout, _notice(row, amount=payout.returned + row.amount))


def _book_on_payment(tx: Transaction, payment: Payment, row: Row, *, may_repeat: bool) -> None:
    operations = Operation.of(tx, payment)
    if not operations or row.currency != payment.currency or (not row.cause and operations[0].is_named):
        return
    if row.kind == LineKind.CAPTURE and not (payment.automatic or payment.authorized):
        _authorize(tx, payment, row, amount=None)
        payment = tx.get(Payment, payment.id)
    if row.kind in (LineKind.CHARGEBACK, LineKind.CHARGEBACK_REVERSED) and not may_repeat:
        _book_on_dispute(tx, payment, row)
    elif row.kind == LineKind.CAPTURE and payment.automatic:
        _authorize(tx, payment, row, amount=row.amount)
    elif row.kind in OPERATIONS and row.kind not in (LineKind.PAYOUT, LineKind.PAYOUT_FAILED):
        _book_change(tx, payment, row, may_repeat=may_repeat)


def _authorize(tx: Transaction, payment: Payment, row: Row, *, amount: int | None) -> None:
    authorization = tx.get(Operation, payment.authorization_id)
    reference = payment.provider_reference if row.cause else row.payment_reference
    # One that seems unsent was sent before a restore, and the catch-up marks it so first.
    if reference and authorization.status != Status.QUEUED:
        charge = "" if ADAPTERS[payment.provider].names_captures else row.reference
        outcome = Outcome(result=Result.SUCCEEDED, reference=reference, charge_reference=charge, detail=DETAIL)
        matching.apply_at(tx, authorization, _notice(row, kind=Kind.AUTHORIZE, outcome=outcome, amount=amount))


def _book_change(tx: Transaction, payment: Payment, row: Row, *, may_repeat: bool) -> None:
    """A capture or a refund, or the failure of one."""
    notice, authorization = (
        _notice(row, payment_reference=payment.provider_reference),
        tx.get(Operation, payment.authorization_id),
    )
    if named := matching.named_operation(tx, payment, notice):
        is_another = named != authorization and named.is_named and named.provider_reference != row.reference
        if named.status != Status.QUEUED and not is_another and (row.reference or named.is_named):
            matching.apply_at(tx, authorization, notice)
        return
    key = parse_id(row.our_key)  # Every key of this payment begins with its subledger.
    is_lost_call = key and subledger_of(key) == payment.subledger and key != authorization.id
    if is_lost_call or Operation.of(tx, payment, kind=notice.kind, status=Status.QUEUED):
        return  # After a restore, either may be this very call, which its client will send again.
    if notice.kind is Kind.CAPTURE and not ADAPTERS[payment.provider].names_captures:
        if not may_repeat and row.problem != Break.Kind.DUPLICATE:
            _book_unnamed_capture(tx, payment, row)
        return
    has_own_reference = row.reference not in ("", payment.charge_reference)
    may_be_ours = Operation.of(tx, payment, kind=notice.kind, status=Status.UNKNOWN)
    if has_own_reference and not may_be_ours and (notice.reversal or _has_room(tx, payment, notice.kind, row)):
        matching.apply_at(tx, authorization, notice)


def _book_unnamed_capture(tx: Transaction, payment: Payment, row: Row) -> None:
    if row.kind == LineKind.CAPTURE_FAILED:
        matching.apply_at(tx, tx.get(Operation, payment.authorization_id), _notice(row, by_amount=True))
    elif _has_room(tx, payment, Kind.CAPTURE, row):
        captured = external.confirmed_captures(tx, payment) + row.amount
        external.follow_totals(
            tx, payment, Hold(currency=row.currency, captured=captured, ended=not payment.multicapture)
        )


def _has_room(tx: Transaction, payment: Payment, kind: Kind, row: Row) -> bool:
    """No provider refunds more than it captured, or captures after its last capture."""
    done = Operation.of(tx, payment, kind=kind, status=Status.SUCCEEDED)
    total = sum(operation.amount for operation in done) + abs(row.amount)
    if kind is Kind.REFUND:
        return total <= payment.captured
    is_closed = any(capture.final for capture in done) and not ADAPTERS[payment.provider].names_captures
    return total <= payment.authorized and not is_closed


def _book_on_dispute(tx: Transaction, payment: Payment, row: Row) -> None:
    """Withdrawals and returns take turns, so a row that does not follow the last movement repeats it."""
    dispute = disputes.find(tx, payment, row.reference)
    movements, amount = (dispute.movements if dispute else []), -row.amount
    occurred_at = datetime.combine(row.day, time.min, UTC)
    if amount < 0:
        fits = dispute and dispute.withdrawn >= -amount and movements[-1] > 0
    elif dispute and movements:
        is_within = not dispute.withdrawn or dispute.withdrawn + amount <= dispute.amount
        fits = movements[-1] < 0 and is_within and row.day >= dispute.reported_at.astimezone(UTC).date()
    else:
        fits = dispute or not payment.disputed or payment.disputed + amount <= payment.captured
    if not (fits and row.reference):
        return
    has_fee = ADAPTERS[payment.provider].states_dispute_fees and row.fee
    notice = DisputeNotice(
        id=row.key,
        occurred_at=max(occurred_at, dispute.reported_at) if dispute else occurred_at,
        payment_reference=payment.provider_reference,
        reference=row.reference,
        status=DisputeStatus.WON if amount < 0 else DisputeStatus.LOST if movements else DisputeStatus.OPEN,
        amount=max(abs(amount), dispute.amount if dispute else 0),
        currency=row.currency,
        movements=(*movements, amount),
        fee=max((dispute.fee if dispute else 0) + row.fee, 0) if has_fee else 0,
        fee_currency=row.net_currency if has_fee else "",
    )
    matching.apply_at(tx, tx.get(Operation, payment.authorization_id), notice)
