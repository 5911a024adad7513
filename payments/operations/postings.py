"""What each kind of operation does to a payment's figures and to the ledger.

A capture, a refund and a payout count from the moment that they are accepted, so nothing can be promised
twice. The provider's confirmation then moves them to `clearing`, and its failure undoes them.
"""

from datetime import timedelta

from core import clock
from core.db.transaction import Transaction
from ledger.chart import Account, Code
from ledger.services import Move, post
from payments.merchants import funds
from payments.models import Operation, Payment
from payments.models.payments import PaymentStatus
from payments.providers.base import UNSUPPORTED, Kind, Outcome

# For a provider that names no end: the shortest hold that a card network gives with the cardholder present.
DEFAULT_HOLD = timedelta(days=7)
# The failures of an authorization that are no decline, and the status that each leaves its payment in.
ENDINGS = {
    "cancelled": PaymentStatus.CANCELLED,
    "expired": PaymentStatus.EXPIRED,
    "not_sent": PaymentStatus.FAILED,
    UNSUPPORTED: PaymentStatus.FAILED,
}


def _hold(payment: Payment, amount: int) -> Move:
    return Move(payment.at_provider(Code.AUTHORIZED), payment.of_merchant(Code.HELD), amount)


def add_to_hold(tx: Transaction, payment: Payment, amount: int) -> None:
    funds.book(tx, "hold", payment, _hold(payment, amount))
    payment.authorized += amount
    payment.remaining += amount


def _lower_hold(tx: Transaction, payment: Payment, amount: int) -> None:
    funds.book(tx, "release", payment, _hold(payment, amount).reversed())
    payment.authorized -= amount
    payment.remaining -= amount


def release(tx: Transaction, payment: Payment, ending: PaymentStatus) -> int:
    """Ends the hold, and returns what was left of it."""
    amount = payment.remaining
    funds.book(tx, "release", payment, _hold(payment, amount).reversed())
    payment.released += amount
    payment.remaining = 0
    payment.close(ending)
    return amount


def accept_capture(tx: Transaction, payment: Payment, amount: int) -> None:
    payment.remaining -= amount
    _capture_from(tx, payment.of_merchant(Code.HELD), payment, amount)


def _capture_from(tx: Transaction, source: Account, payment: Payment, amount: int) -> None:
    funds.book(tx, "capture", payment, Move(source, payment.of_merchant(Code.PENDING), amount))
    payment.captured += amount
    payment.unsettled += amount
    if payment.refunds_return_fee:  # What was refunded ahead of this capture pays none.
        funds.repay_drawn(tx, payment, min(amount, payment.over_refunded, payment.drawn))
    payment.count_refund(0)


def _book_unplanned_capture(tx: Transaction, payment: Payment, capture: Operation) -> None:
    """One that was made at the provider's dashboard, or that succeeded after we had given it up."""
    amount = capture.amount
    # The failure of our own capture released its amount, so that is where it comes from first.
    from_hold = min(amount if capture.external else max(amount - payment.released, 0), payment.remaining)
    funds.book(tx, "release", payment, _hold(payment, from_hold).reversed())
    payment.remaining -= from_hold
    from_released = min(amount - from_hold, payment.released)
    payment.released -= from_released
    payment.authorized += amount - from_hold - from_released  # The card networks allow a little more than the hold.
    _capture_from(tx, payment.at_provider(Code.CLEARING), payment, amount)
    if capture.final or not payment.remaining:
        release(tx, payment, PaymentStatus.CAPTURED)
    funds.schedule_settlement(payment)


def accept_refund(tx: Transaction, payment: Payment, amount: int) -> int:
    """Returns how much of it became the merchant's debt."""
    take = funds.take_with_fee if payment.refunds_return_fee else funds.take
    debt = take(tx, "refund", payment, amount, payment.at_provider(Code.REFUNDS_DUE))
    payment.count_refund(amount)
    return debt


def reopen_hold(tx: Transaction, payment: Payment, amount: int) -> None:
    funds.book(tx, "hold", payment, _hold(payment, amount))
    payment.released -= amount
    payment.remaining += amount
    payment.reopen()


def accept_payout(tx: Transaction, payout: Operation, *, forced: bool) -> None:
    due = Account(payout.subledger, Code.PAYOUTS_DUE, payout.provider)
    moves = funds.debit(tx, payout.merchant_id, payout.amount, payout.currency, due, forced=forced)
    post(tx, "payout", payout.id, payout.currency, *moves)


def confirm_payout(tx: Transaction, payout: Operation, *, undone: bool) -> None:
    if undone:
        accept_payout(tx, payout, forced=True)
    due, clearing = (Account(payout.subledger, code, payout.provider) for code in (Code.PAYOUTS_DUE, Code.CLEARING))
    post(tx, "payout_confirmed", payout.id, payout.currency, Move(due, clearing, payout.amount))


def undo_payout(tx: Transaction, payout: Operation, *, confirmed: bool) -> None:
    source = Account(payout.subledger, Code.CLEARING if confirmed else Code.PAYOUTS_DUE, payout.provider)
    _return_payout(tx, payout, payout.amount - payout.returned, source)
    payout.returned = 0


def return_part_of_payout(tx: Transaction, payout: Operation, amount: int) -> None:
    _return_payout(tx, payout, amount, Account(payout.subledger, Code.CLEARING, payout.provider))
    payout.returned += amount


def _return_payout(tx: Transaction, payout: Operation, amount: int, source: Account) -> None:
    moves = funds.credit(tx, payout.merchant_id, amount, payout.currency, source)
    post(tx, "payout_failed", payout.id, payout.currency, *moves)


def confirm(tx: Transaction, payment: Payment, operation: Operation, outcome: Outcome, *, undone: bool) -> None:
    """Books a success. `undone` says that the operation does not count yet, or no longer does."""
    amount, clearing = operation.amount, payment.at_provider(Code.CLEARING)
    match operation.kind:
        case Kind.AUTHORIZE if payment.automatic:
            payment.authorize()
            payment.authorized, payment.released = amount, 0
            _capture_from(tx, clearing, payment, amount)
            payment.close(PaymentStatus.CAPTURED)
            funds.schedule_settlement(payment)
        case Kind.AUTHORIZE:
            payment.authorize()
            payment.multicapture, payment.incremental = outcome.multicapture, outcome.incremental
            payment.expires_at = payment.held_until = outcome.expires_at or clock.now() + DEFAULT_HOLD
            add_to_hold(tx, payment, amount)
        case Kind.INCREMENT if payment.remaining:
            add_to_hold(tx, payment, amount)
        case Kind.INCREMENT:  # The hold was closed while the provider thought it over.
            payment.authorized += amount
            payment.released += amount
        case Kind.CAPTURE if undone:
            _book_unplanned_capture(tx, payment, operation)
        case Kind.CAPTURE:
            funds.book(tx, "capture_confirmed", payment, Move(clearing, payment.at_provider(Code.AUTHORIZED), amount))
            funds.schedule_settlement(payment)
        case Kind.CANCEL if operation.external and amount < payment.remaining:  # The hold was lowered.
            _lower_hold(tx, payment, amount)
        case Kind.CANCEL if payment.remaining:  # The cardholder authenticated just before the cancel.
            release(tx, payment, PaymentStatus.CANCELLED)
        case Kind.REFUND:
            if undone:
                accept_refund(tx, payment, amount)
            funds.book(tx, "refund_confirmed", payment, Move(payment.at_provider(Code.REFUNDS_DUE), clearing, amount))


def undo(tx: Transaction, payment: Payment, operation: Operation, *, confirmed: bool) -> None:
    """Books a failure, whether it is the first answer or comes days after a success."""
    amount, clearing = operation.amount, payment.at_provider(Code.CLEARING)
    match operation.kind:
        case Kind.AUTHORIZE if not confirmed:
            payment.decline(operation.failure_code, ENDINGS.get(operation.failure_code, PaymentStatus.DECLINED))
        case Kind.AUTHORIZE if not payment.automatic:
            release(tx, payment, PaymentStatus.FAILED)
        case Kind.AUTHORIZE | Kind.CAPTURE:
            target = clearing if confirmed else payment.at_provider(Code.AUTHORIZED)
            funds.take_with_fee(tx, "capture_failed", payment, amount, target)
            payment.captured -= amount
            payment.released += amount
            payment.count_refund(0)
            if not payment.remaining:
                payment.close(PaymentStatus.FAILED)
        case Kind.INCREMENT if confirmed and payment.remaining > amount:
            _lower_hold(tx, payment, amount)
        case Kind.INCREMENT if confirmed and payment.remaining:
            release(tx, payment, PaymentStatus.FAILED)
        case Kind.REFUND:
            source = clearing if confirmed else payment.at_provider(Code.REFUNDS_DUE)
            to_settle = max(amount - payment.over_refunded, 0) if payment.refunds_return_fee else 0
            funds.give_back(tx, "refund_failed", payment, amount, source, to_settle=to_settle)
            payment.count_refund(-amount)
