"""Books the difference between a dispute as we knew it and as its provider now reports it."""

from uuid import UUID

from core.db.transaction import Transaction
from core.ids import derived_id
from ledger.chart import Code
from ledger.services import post
from payments import history, products
from payments.disputes import answers
from payments.merchants import funds
from payments.models import Dispute, Payment
from payments.operations.screening import keep_method
from payments.providers.base import DisputeNotice, DisputeStatus

ORDER = list(DisputeStatus)


def apply(tx: Transaction, payment: Payment, notice: DisputeNotice) -> None:
    dispute = find(tx, payment, notice.reference) or Dispute(
        id=_id(payment, notice.reference),
        subledger=payment.subledger,
        payment=payment,
        provider_reference=notice.reference,
        reported_at=notice.occurred_at,
    )
    if notice.method:
        keep_method(payment, notice.method)
    before = (dispute.status, list(dispute.movements), dispute.fee) if dispute.amount else None
    was_inquiry = dispute.status == DisputeStatus.INQUIRY
    is_latest, has_more = _is_latest(dispute, notice), len(notice.movements) > len(dispute.movements)
    # Where only a part comes back, that part may be the only amount that the notice has.
    restates = is_latest and not (notice.movements and notice.movements[-1] < 0)
    dispute.amount = notice.amount if restates else max(notice.amount, dispute.amount)
    if is_latest:
        dispute.move_to(notice.status)
        dispute.reported_at = notice.occurred_at
        dispute.lapsed = notice.status == DisputeStatus.WON and not (notice.moves_money or dispute.movements)
    for name in ("reason", "respond_by"):
        if getattr(notice, name) and (is_latest or not getattr(dispute, name)):
            setattr(dispute, name, getattr(notice, name))

    for position, amount in enumerate(notice.movements):
        if position >= len(dispute.movements) or position == len(notice.movements) - 1:
            _move(tx, payment, dispute, position, amount)
    only_status_tells = is_latest and notice.moves_money and not notice.movements
    verdict_is_later = has_more and not is_latest and dispute.status != DisputeStatus.OPEN
    if only_status_tells or verdict_is_later:
        _follow_status(tx, payment, dispute)
    if dispute.status == DisputeStatus.WON and dispute.withdrawn and dispute.movements[-1] < 0:
        dispute.move_to(DisputeStatus.LOST)  # Partly won.
    if (is_latest or has_more) and (notice.fee or notice.fee_currency):
        _book_fee(tx, payment, dispute, notice)
    tx.save(dispute)
    answers.follow(tx, dispute, notice, has_escalated=was_inquiry and dispute.status == DisputeStatus.OPEN)
    if before != (dispute.status, dispute.movements, dispute.fee):
        _announce(tx, payment, dispute)


def find(tx: Transaction, payment: Payment, reference: str) -> Dispute | None:
    return tx.find(Dispute, _id(payment, reference))


def _id(payment: Payment, reference: str) -> UUID:
    return derived_id(payment.subledger, payment.id, "dispute", reference)


def _is_latest(dispute: Dispute, notice: DisputeNotice) -> bool:
    status, known, given = dispute.status, len(dispute.movements), len(notice.movements)
    if notice.status == DisputeStatus.INQUIRY and status != DisputeStatus.INQUIRY:
        # It can be dated after a chargeback, and still never overrules one.
        return status == DisputeStatus.WON and not known and notice.occurred_at > dispute.reported_at
    if 0 < given < known or (known and notice.status == DisputeStatus.WON and not notice.moves_money):
        return False
    # The end of an inquiry can be dated after the chargeback that followed it, and is no verdict on that.
    if (status == DisputeStatus.INQUIRY and notice.status != DisputeStatus.INQUIRY) or (dispute.lapsed and given):
        return True
    if notice.occurred_at != dispute.reported_at:
        return notice.occurred_at > dispute.reported_at
    if given > known:
        return (notice.status, status) != (DisputeStatus.OPEN, DisputeStatus.LOST)
    return ORDER.index(notice.status) >= ORDER.index(status)


def _follow_status(tx: Transaction, payment: Payment, dispute: Dispute) -> None:
    if dispute.status in (DisputeStatus.OPEN, DisputeStatus.LOST) and not dispute.withdrawn:
        _move(tx, payment, dispute, len(dispute.movements), dispute.amount)
    elif dispute.status == DisputeStatus.WON and dispute.withdrawn and dispute.movements[-1] > 0:
        _move(tx, payment, dispute, len(dispute.movements), -dispute.withdrawn)


def _move(tx: Transaction, payment: Payment, dispute: Dispute, position: int, amount: int) -> None:
    """Books a movement, or corrects one that was inferred. Each is a posting of its own, as it is a row of its own."""
    movements = [*dispute.movements, 0] if position == len(dispute.movements) else list(dispute.movements)
    change, clearing = max(amount - movements[position], -dispute.withdrawn), payment.at_provider(Code.CLEARING)
    if change > 0:
        funds.take(tx, "chargeback", payment, change, clearing)
    elif change < 0:
        funds.give_back(tx, "chargeback_reversed", payment, -change, clearing)
    movements[position] += change
    dispute.movements = movements
    dispute.withdrawn += change
    payment.disputed += change


def _announce(tx: Transaction, payment: Payment, dispute: Dispute) -> None:
    history.note(
        tx,
        payment,
        f"dispute.{dispute.status}",
        dispute.amount,
        reference=dispute.provider_reference,
        detail=dispute.reason,
        dispute=dispute.facts(),
    )
    products.notify(tx, payment, None)


def _book_fee(tx: Transaction, payment: Payment, dispute: Dispute, notice: DisputeNotice) -> None:
    """The provider's fee is the merchant's cost, in the currency in which the provider took it."""
    currency = dispute.fee_currency or notice.fee_currency or payment.currency
    change, clearing = notice.fee - dispute.fee, payment.at_provider(Code.CLEARING)
    if change > 0 and currency == payment.currency:
        funds.charge_cost(tx, "dispute_fee", payment, change, clearing)
    elif change > 0:
        moves = funds.debit(tx, payment.merchant_id, change, currency, clearing, forced=True)
        post(tx, "dispute_fee", payment.id, currency, *moves)
    elif change < 0:
        post(
            tx, "dispute_fee", payment.id, currency, *funds.credit(tx, payment.merchant_id, -change, currency, clearing)
        )
    if change:
        dispute.fee, dispute.fee_currency = notice.fee, currency
