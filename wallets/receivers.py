from typing import Any

from django.dispatch import receiver

from payments.history import payment_changed
from payments.models import Payment
from wallets import purchases
from wallets.models import Purchase, Wallet


@receiver(payment_changed)
def follow_payment(payment: Payment, **_: Any) -> None:
    if payment.product == Payment.Product.WALLET:
        [wallet] = Wallet.where(payment.subledger)
        purchases.follow(wallet, Purchase.load(payment.owner), payment)
