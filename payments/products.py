"""How a product hears what became of its payments, and tells what they paid for."""

from collections.abc import Callable

from core.db.transaction import Transaction
from payments.disputes.pdf import Section
from payments.models import Operation, Payment

# Given the payment, and the operation that has news, which for a dispute is none.
Handler = Callable[[Transaction, Payment, Operation | None], None]
_handlers: dict[str, Handler] = {}
Story = Callable[[Transaction, Payment], list[Section]]
_stories: dict[str, Story] = {}


def handles(product: Payment.Product) -> Callable[[Handler], Handler]:
    """Declares the product's one handler, in its app's `handlers.py`."""

    def register(handler: Handler) -> Handler:
        if _handlers.setdefault(product, handler) is not handler:
            raise TypeError(f"The product {product} has a handler already")
        return handler

    return register


def notify(tx: Transaction, payment: Payment, operation: Operation | None) -> None:
    """Call it after the last change to the payment. The handler's own changes commit with that one."""
    _handlers[payment.product](tx, payment, operation)


def tells(product: Payment.Product, story: Story) -> None:
    """Declares, in the same file, what the product adds to the evidence for a disputed payment."""
    _stories[product] = story


def story(tx: Transaction, payment: Payment) -> list[Section]:
    return _stories[payment.product](tx, payment) if payment.product in _stories else []
