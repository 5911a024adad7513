"""Buying credits, and the money going back."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from core.db.transaction import Transaction
from core.events.outbox import emit
from core.money import CREDITS, display
from core.refusals import Invalid, Refused
from ledger.chart import Code
from ledger.services import Move, post
from payments import routing
from payments import services as payments
from payments.models import Merchant, Operation, Payment
from payments.models.payments import UNANSWERED
from payments.refusals import PaymentRefusal
from payments.routing import Card
from wallets import valuation
from wallets.lots import WalletLots, add_lots, changing_lots
from wallets.models import AFTER_CREDIT, CardRefund, Lot, Pack, Purchase, PurchaseStatus, Wallet
from wallets.refusals import WalletRefusal

Status = Purchase.Status


def buy(
    tx: Transaction, player: str, purchase_id: UUID, pack_id: str, currency: str, card: Card, reference: str = ""
) -> None:
    pack = next(iter(tx.settings(Pack, id=pack_id, on_sale=True)), None)
    if not pack:
        raise Invalid("pack", "No such pack is on sale")
    if currency not in pack.prices:
        raise Invalid("currency", f"The pack is sold in {', '.join(sorted(pack.prices))}")
    merchant = Merchant.named(tx, pack.merchant_id)
    routing.check_chargeable(routing.route(card, merchant, currency), pack.prices[currency], currency, "pack")
    wallet = Wallet.open(tx, player)
    if wallet.frozen:
        raise Refused(WalletRefusal.WALLET_BLOCKED, "The wallet is frozen.")
    purchase = Purchase(
        id=purchase_id,
        subledger=wallet.subledger,
        pack=pack.id,
        reference=reference,
        amount=pack.prices[currency],
        currency=currency,
        credits=pack.credits,
        bonus_credits=pack.bonus_credits,
    )
    tx.save(purchase)
    payment = payments.authorize(
        tx,
        purchase.payment_id,
        merchant,
        purchase.amount,
        currency,
        card,
        product=Payment.Product.WALLET,
        owner=purchase.id,
        reference=player,
        automatic=True,
        cardholder_present=True,
    )
    if payment.status == Payment.Status.BLOCKED:
        sync_with_payment(tx, wallet, purchase, payment)


@dataclass(frozen=True)
class Offer:
    """What a refund to the card would pay, and the paid and bonus credits that it would take from the wallet."""

    amount: int
    credits: int
    bonus_credits: int


def payment_for(tx: Transaction, purchase: Purchase) -> Payment:
    [payment] = tx.filter(Payment, purchase.subledger, owner=purchase.id)
    return payment


def _lots(tx: Transaction, purchase: Purchase) -> list[Lot]:
    """The paid one first."""
    return sorted(tx.filter(Lot, purchase.subledger, origin=purchase.id), key=lambda lot: not lot.paid)


def _refunds(tx: Transaction, purchase: Purchase) -> list[CardRefund]:
    refunds = tx.filter(CardRefund, purchase.subledger, purchase_id=purchase.id)
    return [card_refund for card_refund in refunds if card_refund.status != CardRefund.Status.FAILED]


def offer(tx: Transaction, purchase: Purchase, payment: Payment) -> Offer:
    """The paid credits that the player still has, less the bonus that was spent, at their price and rounded down."""
    if purchase.status not in AFTER_CREDIT:
        return Offer(0, 0, 0)
    paid, *bonus = _lots(tx, purchase)
    spent_bonus = sum(lot.spent for lot in bonus)
    # After a write-off, an item refund can leave more credits in the lot than there is money behind them.
    credits = min(paid.remaining - spent_bonus, -(-payment.refundable * purchase.credits // purchase.amount))
    # Priced with the earlier refunds, so that refunds in several goes add up to the whole price.
    amount = purchase.amount * (paid.refunded + credits) // purchase.credits - sum(
        r.amount for r in _refunds(tx, purchase)
    )
    amount = min(amount, payment.refundable)
    amount -= amount % routing.ADAPTERS[payment.provider].unit(purchase.currency)
    if credits <= 0 or amount <= 0:
        return Offer(0, 0, 0)
    return Offer(amount, credits + spent_bonus, sum(lot.remaining for lot in bonus))


def refund(
    tx: Transaction,
    wallet: Wallet,
    purchase: Purchase,
    refund_id: UUID,
    reason: str,
    expected_amount: int | None = None,
) -> None:
    """Parks the credits in the transaction that queues the refund, so that they cannot be spent as well."""
    payment = payment_for(tx, purchase)
    if purchase.status == Status.STARTED:
        raise Refused(PaymentRefusal.PAYMENT_PROCESSING)
    payments.require_no_dispute(tx, payment)
    offered = offer(tx, purchase, payment)
    if not offered.amount:
        raise Refused(
            PaymentRefusal.NOTHING_TO_REFUND, "The purchase has no paid credits left, once its spent bonus is counted."
        )
    if expected_amount not in (None, offered.amount):
        raise Refused(
            WalletRefusal.REFUND_CHANGED, f"The refund would now be {display(offered.amount, purchase.currency)}."
        )
    with changing_lots(tx, wallet) as lots:
        parked = lots.park(purchase.id, offered.credits)
    tx.save(CardRefund(id=refund_id, subledger=wallet.subledger, purchase=purchase, amount=offered.amount, lots=parked))
    payments.refund(tx, payment, refund_id, offered.amount, reason, owed=True)
    sync_with_payment(tx, wallet, purchase, payment)


def sync_with_payment(tx: Transaction, wallet: Wallet, purchase: Purchase, payment: Payment) -> None:
    """Brings the credits in line with the payment. Run twice, it finds nothing to do."""
    status_before, taken_back = purchase.status, 0
    if purchase.status in AFTER_CREDIT:
        with changing_lots(tx, wallet) as lots:
            for card_refund in _refunds(tx, purchase):
                _follow_refund(lots, card_refund)
            taken_back = _take_back(lots, purchase, payment)
        purchase.move_to(_standing(tx, purchase, payment))
    elif payment.is_paid:
        purchase.charge()
        valuation.book_sale(tx, purchase)
        add_lots(tx, "purchase", wallet, purchase.id, paid=purchase.credits, free=purchase.bonus_credits)
        purchase.credit()
    elif purchase.status == Status.STARTED and payment.status not in UNANSWERED:
        purchase.fail()
    if purchase.status != status_before or taken_back:
        tx.save(purchase)
        # `purchase.credited` goes out once, so that a consumer may count on it.
        restored = purchase.status == Status.CREDITED and status_before in AFTER_CREDIT
        _announce(tx, wallet, purchase, payment, "restored" if restored else purchase.status)


def _announce(tx: Transaction, wallet: Wallet, purchase: Purchase, payment: Payment, news: str) -> None:
    sold = ("id", "reference", "status", "pack", "amount", "currency", "credits", "bonus_credits")
    facts = {name: getattr(purchase, name) for name in sold}
    facts |= {name: getattr(payment, name) for name in ("version", "refunded", "disputed", "failure_code")}
    emit(tx, wallet.subledger, f"purchase.{news}", facts | {"player": wallet.player, "payment": payment.id})


def _follow_refund(lots: WalletLots, card_refund: CardRefund) -> None:
    operation = lots.tx.get(Operation, card_refund.id)
    parked, taken_back = lots.wallet.account(Code.PARKED), lots.wallet.account(Code.TAKEN_BACK)
    is_parked = card_refund.status == CardRefund.Status.PARKED
    if operation.status == Operation.Status.SUCCEEDED and is_parked:
        card_refund.confirm()
        post(lots.tx, "card_refund", card_refund.purchase_id, CREDITS, Move(parked, taken_back, card_refund.credits))
        lots.tx.save(card_refund)
    elif operation.status == Operation.Status.FAILED:
        card_refund.fail()
        lots.undo_refund(card_refund.purchase_id, parked if is_parked else taken_back, card_refund.lots)
        lots.tx.save(card_refund)


def _take_back(lots: WalletLots, purchase: Purchase, payment: Payment) -> int:
    """Money that went back in any way but our own refund takes its share of the credits, though never twice."""
    kept = payment.captured - payment.all_refunds - payment.disputed
    # A refund that succeeds after it had failed takes the same credits again.
    failed = lots.tx.filter(CardRefund, purchase.subledger, purchase_id=purchase.id, status=CardRefund.Status.FAILED)
    late = [
        card_refund
        for card_refund in failed
        if lots.tx.get(Operation, card_refund.id).status != Operation.Status.FAILED
    ]
    lost = purchase.amount - kept - sum(card_refund.amount for card_refund in [*_refunds(lots.tx, purchase), *late])
    change = 0
    for lot in sorted(lots.read(Q(origin=purchase.id)), key=lambda lot: not lot.paid):
        share = -(-lot.credits * lost // purchase.amount)  # Rounds up, so that no credit outlives its money.
        share += sum(dict(card_refund.lots).get(lot.id, 0) for card_refund in late)
        change += lots.set_claim(lot, min(share, lot.credits - lot.refunded))
    return change


def _standing(tx: Transaction, purchase: Purchase, payment: Payment) -> PurchaseStatus:
    if any(card_refund.status == CardRefund.Status.PARKED for card_refund in _refunds(tx, purchase)):
        return Status.REFUND_PENDING
    if payment.disputed or not payment.captured:
        return Status.CHARGED_BACK
    return Status.REFUNDED if payment.all_refunds else Status.CREDITED
