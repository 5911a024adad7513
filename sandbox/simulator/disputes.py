from datetime import timedelta

from core.money import EXPONENTS
from sandbox.simulator.books import Books, new_id
from sandbox.simulator.records import Dispute, DisputeStage, DisputeStatus, Payment

TIME_TO_RESPOND = timedelta(days=14)


def raise_dispute(books: Books, payment: Payment, amount: int, *, inquiry: bool) -> Dispute:
    dispute = Dispute(
        id=new_id(payment.provider, "du"),
        payment_id=payment.id,
        provider=payment.provider,
        token=payment.token,
        key=payment.key,
        amount=amount,
        currency=payment.currency,
        created_at=books.now,
    )
    _enter(books, dispute, "inquiry" if inquiry else "open")
    return dispute


def decide(books: Books, dispute: Dispute, result: DisputeStatus, *, returned: int = 0) -> None:
    if result == "lost" and not dispute.movement_ids:
        _enter(books, dispute, "open")  # An inquiry is lost by way of a chargeback.
    dispute.returned = returned
    _enter(books, dispute, result)


def accept(books: Books, dispute: Dispute) -> None:
    dispute.accepted = True
    decide(books, dispute, "lost")


def reach_stage(books: Books, dispute: Dispute, stage: DisputeStage) -> None:
    dispute.stage = stage
    if stage == "INFORMATION_SUPPLIED":
        dispute.submissions = [*dispute.submissions, len(dispute.history)]
    books.publish(dispute)


def _enter(books: Books, dispute: Dispute, status: DisputeStatus) -> None:
    previous = dispute.history[-1] if dispute.history else None
    dispute.history.append(status)
    dispute.stage = None
    payment = books.payments[dispute.payment_id]
    payment.open_disputes += (status == "open") - (previous == "open")
    books.journal.save(payment)
    if status == "open":
        dispute.movement_ids.append(books.move("chargeback", dispute, fee=_fee(dispute)).id)
    elif (previous, status) == ("open", "won") or dispute.returned:
        dispute.movement_ids.append(books.move("chargeback_reversed", dispute, amount=dispute.returned).id)
    elif (previous, status) == ("won", "lost"):
        dispute.movement_ids.append(books.move("chargeback", dispute).id)
    books.publish(dispute)


def _fee(dispute: Dispute) -> int:
    return 15 * 10 ** (EXPONENTS[dispute.currency] or 2) if dispute.provider == "stripe" else 0
