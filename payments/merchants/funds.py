"""A merchant's money: held, pending, available, and the debt that anything coming in repays first."""

from datetime import timedelta
from uuid import UUID

from core import clock
from core.db.transaction import Transaction
from core.models import Subledger
from core.refusals import Refused
from ledger.chart import Account, Code
from ledger.selectors import totals
from ledger.services import Move, balance_of, post
from payments import history
from payments.models import Operation, Payment
from payments.providers.base import Kind
from payments.refusals import PaymentRefusal

# What a merchant is owed. A hold is not, since nothing has been captured from it.
OWED = [Code.PENDING, Code.AVAILABLE, Code.DEBT]


def book(tx: Transaction, kind: str, payment: Payment, *moves: Move) -> None:
    tx.save(payment)  # Its figures change with the posting, so a copy that would not be written is refused.
    post(tx, kind, payment.id, payment.currency, *moves)


def _locked_account(tx: Transaction, merchant_id: str, code: Code, currency: str) -> tuple[Account, int]:
    subledger = Subledger.named("merchant", merchant_id)
    tx.lock(subledger)
    account = Account(subledger.id, code, merchant_id)
    return account, balance_of(tx, account, currency)


def debit(
    tx: Transaction, merchant_id: str, amount: int, currency: str, target: Account, *, forced: bool = False
) -> list[Move]:
    """A forced debit takes what is there and books the rest as debt. Post the moves before the next call."""
    if not amount:
        return []
    available, balance = _locked_account(tx, merchant_id, Code.AVAILABLE, currency)
    covered = min(amount, balance)
    if covered < amount and not forced:
        raise Refused(PaymentRefusal.INSUFFICIENT_FUNDS)
    return [Move(available, target, covered), Move(available._replace(code=Code.DEBT), target, amount - covered)]


def credit(tx: Transaction, merchant_id: str, amount: int, currency: str, source: Account) -> list[Move]:
    if not amount:
        return []
    debt, balance = _locked_account(tx, merchant_id, Code.DEBT, currency)
    repaid = min(amount, -balance)
    return [Move(source, debt, repaid), Move(source, debt._replace(code=Code.AVAILABLE), amount - repaid)]


def take(tx: Transaction, kind: str, payment: Payment, amount: int, target: Account) -> int:
    """Takes from the payment's own unsettled funds first, and then from the merchant's. Returns the debt it made."""
    own = min(amount, payment.unsettled)
    rest = debit(tx, payment.merchant_id, amount - own, payment.currency, target, forced=True)
    book(tx, kind, payment, Move(payment.of_merchant(Code.PENDING), target, own), *rest)
    payment.unsettled -= own
    payment.drawn += amount - own
    return sum(move.amount for move in rest if move.source.code == Code.DEBT)


def take_with_fee(tx: Transaction, kind: str, payment: Payment, amount: int, target: Account) -> int:
    """As `take`, but what had settled is settled no longer: its fee goes back, and is due again if it returns."""
    settled = min(max(amount - payment.unsettled, 0), payment.settled)
    payment.settled -= settled
    fee = min(max(payment.fee - payment.fee_on(payment.settled), 0), settled)
    _book_fee(tx, payment, -fee)
    debt = take(tx, kind, payment, amount, target)
    payment.drawn -= settled - fee
    return debt


def charge_cost(tx: Transaction, kind: str, payment: Payment, amount: int, target: Account) -> None:
    """As `take`, for a cost of the merchant's. The customer has paid no less, so the platform's fee does not shrink."""
    take(tx, kind, payment, amount, target)
    payment.settled += min(amount, max(payment.captured - payment.refunded - payment.settled, 0))


def give_back(
    tx: Transaction, kind: str, payment: Payment, amount: int, source: Account, *, to_settle: int = 0
) -> None:
    """Undoes `take`. What had not been settled, `to_settle` at least, still has to be, so it skips no fee."""
    drawn = min(amount - to_settle, payment.drawn)
    moves = credit(tx, payment.merchant_id, drawn, payment.currency, source)
    book(tx, kind, payment, Move(source, payment.of_merchant(Code.PENDING), amount - drawn), *moves)
    payment.drawn -= drawn
    payment.unsettled += amount - drawn
    if payment.unsettled:
        payment.settle_at = clock.now()


def repay_drawn(tx: Transaction, payment: Payment, amount: int) -> None:
    """Makes it as if `take` had found that much in the payment's own unsettled funds."""
    if amount:
        moves = credit(tx, payment.merchant_id, amount, payment.currency, payment.of_merchant(Code.PENDING))
        book(tx, "settlement", payment, *moves)
        payment.unsettled -= amount
        payment.drawn -= amount


def is_overdrawn(merchant_id: str, currency: str) -> bool:
    """Whether the merchant owes more than its pending funds will repay as they settle."""
    return totals("currency", party=merchant_id, currency=currency, account__in=OWED).total() < 0


def _book_fee(tx: Transaction, payment: Payment, change: int) -> None:
    charge = Move(payment.of_merchant(Code.PENDING), payment.of_merchant(Code.PLATFORM_FEES), abs(change))
    book(tx, "platform_fee", payment, charge if change > 0 else charge.reversed())
    payment.fee += change
    payment.unsettled -= change


def schedule_settlement(payment: Payment) -> None:
    payment.settle_at = payment.settle_at or clock.now() + timedelta(days=payment.settlement_days)


def settle(tx: Transaction, payment_id: UUID) -> None:
    """Makes available what is left of the captures that were confirmed long enough ago."""
    payment = tx.get(Payment, payment_id)
    delay = timedelta(days=payment.settlement_days)
    young = [
        capture
        for capture in Operation.of(tx, payment, kind=Kind.AUTHORIZE if payment.automatic else Kind.CAPTURE)
        if capture.status != Operation.Status.FAILED
        and (not capture.ended_at or capture.ended_at + delay > clock.now())
    ]
    payment.settle_at = min((capture.ended_at + delay for capture in young if capture.ended_at), default=None)
    amount = payment.unsettled - sum(capture.amount for capture in young)
    if amount <= 0:
        tx.save(payment)
        return
    # The fee is on all that has settled, so that several captures are rounded, and charged the fixed part, once.
    payment.settled += amount
    fee = min(max(payment.fee_on(payment.settled) - payment.fee, 0), amount)
    _book_fee(tx, payment, fee)
    moves = credit(tx, payment.merchant_id, amount - fee, payment.currency, payment.of_merchant(Code.PENDING))
    book(tx, "settlement", payment, *moves)
    payment.unsettled -= amount - fee
    history.note(tx, payment, "payment.settled", amount - fee)
