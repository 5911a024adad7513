"""A merchant's money: held, pending, available, and the debt that anything coming in repays first."""

from datetime import timedelta
from uuid import UUID

from core import clock
from core.locks import lock, locked
from core.models import Subledger
from core.refusals import Refusal, Refused
from ledger.chart import Account, Code
from ledger.services import Move, locked_balance, post
from payments import history
from payments.models import Operation, Payment
from payments.providers.base import Kind


def book(kind: str, payment: Payment, *moves: Move) -> None:
    post(kind, payment.id, payment.currency, *moves)


def _locked_account(merchant_id: str, code: Code, currency: str) -> tuple[Account, int]:
    subledger = Subledger.named("merchant", merchant_id)
    lock(subledger)
    account = Account(subledger.id, code, merchant_id)
    return account, locked_balance(account, currency)


def debit(merchant_id: str, amount: int, currency: str, target: Account, *, forced: bool = False) -> list[Move]:
    """A forced debit takes what is there and books the rest as debt. Post the moves before the next call."""
    if not amount:
        return []
    available, balance = _locked_account(merchant_id, Code.AVAILABLE, currency)
    covered = min(amount, balance)
    if covered < amount and not forced:
        raise Refused(Refusal.INSUFFICIENT_FUNDS)
    return [Move(available, target, covered), Move(available._replace(code=Code.DEBT), target, amount - covered)]


def credit(merchant_id: str, amount: int, currency: str, source: Account) -> list[Move]:
    if not amount:
        return []
    debt, balance = _locked_account(merchant_id, Code.DEBT, currency)
    repaid = min(amount, -balance)
    return [Move(source, debt, repaid), Move(source, debt._replace(code=Code.AVAILABLE), amount - repaid)]


def take(kind: str, payment: Payment, amount: int, target: Account, *, forced: bool) -> None:
    """Takes from the payment's own unsettled funds first, and then from the merchant's."""
    own = min(amount, payment.unsettled)
    rest = debit(payment.merchant_id, amount - own, payment.currency, target, forced=forced)
    book(kind, payment, Move(payment.of_merchant(Code.PENDING), target, own), *rest)
    payment.unsettled -= own
    payment.drawn += amount - own


def give_back(kind: str, payment: Payment, amount: int, source: Account) -> None:
    """Undoes `take`. What had not been settled still has to be, so it skips neither delay nor fee."""
    drawn = min(amount, payment.drawn)
    moves = credit(payment.merchant_id, drawn, payment.currency, source)
    book(kind, payment, Move(source, payment.of_merchant(Code.PENDING), amount - drawn), *moves)
    payment.drawn -= drawn
    payment.unsettled += amount - drawn
    if payment.unsettled:
        payment.settle_at = clock.now()


def take_failed_capture(payment: Payment, amount: int, target: Account) -> None:
    """What had settled of it is settled no longer, so its fee goes back, and a second capture pays it only once."""
    settled = min(max(amount - payment.unsettled, 0), payment.settled)
    payment.settled -= settled
    fee = min(max(payment.fee - payment.fee_on(payment.settled), 0), settled)
    _book_fee(payment, -fee)
    take("capture_failed", payment, amount, target, forced=True)
    payment.drawn -= settled - fee


def _book_fee(payment: Payment, change: int) -> None:
    charge = Move(payment.of_merchant(Code.PENDING), payment.of_merchant(Code.PLATFORM_FEES), abs(change))
    book("platform_fee", payment, charge if change > 0 else charge.reversed())
    payment.fee += change
    payment.unsettled -= change


def schedule_settlement(payment: Payment) -> None:
    payment.settle_at = payment.settle_at or clock.now() + timedelta(days=payment.settlement_days)


def settle(payment_id: UUID) -> None:
    """Makes available what is left of the captures that were confirmed long enough ago."""
    with locked(Payment, payment_id) as payment:
        delay = timedelta(days=payment.settlement_days)
        young = [
            capture
            for capture in Operation.of(payment, kind=Kind.AUTHORIZE if payment.automatic else Kind.CAPTURE)
            if capture.status != Operation.Status.FAILED
            and (not capture.ended_at or capture.ended_at + delay > clock.now())
        ]
        payment.settle_at = min((capture.ended_at + delay for capture in young if capture.ended_at), default=None)
        amount = payment.unsettled - sum(capture.amount for capture in young)
        if amount <= 0:
            payment.save()
            return
        # The fee is on all that has settled, so that several captures are rounded, and charged the fixed part, once.
        payment.settled += amount
        fee = min(max(payment.fee_on(payment.settled) - payment.fee, 0), amount)
        _book_fee(payment, fee)
        moves = credit(payment.merchant_id, amount - fee, payment.currency, payment.of_merchant(Code.PENDING))
        book("settlement", payment, *moves)
        payment.unsettled -= amount - fee
        history.note(payment, "payment.settled", amount - fee)
