"""Books the difference between a dispute as we knew it and as its provider now reports it."""

from datetime import datetime

from core.ids import derived_id
from ledger.chart import Code
from ledger.services import post
from payments import funds, history
from payments.models import Dispute, Payment
from payments.providers.base import DisputeNotice, DisputeStatus

ORDER = list(DisputeStatus)


def apply(payment: Payment, notice: DisputeNotice) -> None:
    dispute_id = derived_id(payment.subledger, payment.id, "dispute", notice.reference)
    dispute = Dispute.find(dispute_id)
    if dispute is None:
        dispute = Dispute(
            id=dispute_id, subledger=payment.subledger, payment=payment, provider_reference=notice.reference
        )
    elif _is_stale(dispute, notice):
        return
    withdrawn_before, status_before = dispute.withdrawn, dispute.status if dispute.amount else None
    dispute.move_to(notice.status)
    dispute.amount, dispute.reported_at = notice.amount, notice.occurred_at
    dispute.reason, dispute.respond_by = (notice.reason or dispute.reason, notice.respond_by or dispute.respond_by)

    change, clearing = dispute.withdrawn - withdrawn_before, payment.at_provider(Code.CLEARING)
    if change > 0:
        funds.take("chargeback", payment, change, clearing, forced=True)
    elif change < 0:
        funds.give_back("chargeback_reversed", payment, -change, clearing)
    payment.disputed += change
    fee_changed = _book_fee(payment, dispute, notice)
    dispute.save()

    if change or fee_changed or dispute.status != status_before:
        facts = {name: getattr(dispute, name) for name in ("id", "status", "amount", "fee", "reason", "respond_by")}
        history.note(
            payment,
            f"dispute.{dispute.status}",
            dispute.amount,
            reference=notice.reference,
            detail=dispute.reason,
            dispute=facts,
        )
        history.payment_changed.send(Payment, payment=payment, operation=None)


def _is_stale(dispute: Dispute, notice: DisputeNotice) -> bool:
    """A request for information can be dated after a chargeback, and still never overrules one."""

    def rank(status: DisputeStatus, at: datetime) -> tuple[bool, datetime, int]:
        return status != DisputeStatus.INQUIRY, at, ORDER.index(status)

    return rank(notice.status, notice.occurred_at) < rank(dispute.status, dispute.reported_at)


def _book_fee(payment: Payment, dispute: Dispute, notice: DisputeNotice) -> bool:
    """The provider's fee is the merchant's cost, in the currency in which the provider took it."""
    currency = dispute.fee_currency or notice.fee_currency or payment.currency
    change, clearing = notice.fee - dispute.fee, payment.at_provider(Code.CLEARING)
    if change > 0 and currency == payment.currency:
        funds.take("dispute_fee", payment, change, clearing, forced=True)
    elif change > 0:
        moves = funds.debit(payment.merchant_id, change, currency, clearing, forced=True)
        post("dispute_fee", payment.id, currency, *moves)
    elif change < 0:
        post("dispute_fee", payment.id, currency, *funds.credit(payment.merchant_id, -change, currency, clearing))
    if change:
        dispute.fee, dispute.fee_currency = notice.fee, currency
    return bool(change)
