from typing import Any

from django.dispatch import receiver

from payments.history import payment_changed
from payments.models import Payment
from wallets import purchases
from wallets.models import Purchase, Wallet


@receiver(payment_changed)
def follow_payment(payment: Payment, **_: Any) -> None:
    if payment.product == Payment.Product.WALLET:
        purchases.follow(Wallet.within(payment.subledger).get(), Purchase.load(payment.owner), payment)
