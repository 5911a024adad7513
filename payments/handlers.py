from core.db.transaction import Transaction
from payments import services
from payments.models import Operation, Payment
from payments.products import handles


@handles(Payment.Product.CARD)
def sync_with_payment(tx: Transaction, payment: Payment, operation: Operation | None) -> None:
    if payment.abandoned:
        services.undo_abandoned(tx, payment)
