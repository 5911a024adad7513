from typing import Any

from django.dispatch import receiver

from payments import services
from payments.history import payment_changed
from payments.models import Payment


@receiver(payment_changed)
def follow_payment(payment: Payment, **_: Any) -> None:
    if payment.abandoned:
        services.undo_abandoned(payment)
