from core.db.transaction import Transaction
from payments.models import Operation, Payment
from payments.models.operations import Attention
from payments.products import handles, tells
from wallets import evidence, purchases
from wallets.models import Purchase, Wallet

tells(Payment.Product.WALLET, evidence.story)


@handles(Payment.Product.WALLET)
def sync_with_payment(tx: Transaction, payment: Payment, operation: Operation | None) -> None:
    [wallet] = tx.filter(Wallet, payment.subledger)
    purchases.sync_with_payment(tx, wallet, tx.get(Purchase, payment.owner), payment)
    if operation and operation.attention == Attention.REFUND_OWED:
        operation.attention = Attention.CREDITS_RETURNED
