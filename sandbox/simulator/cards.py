"""The life of a card payment, whichever provider carries it."""

from datetime import timedelta

from sandbox.simulator import disputes, units
from sandbox.simulator.books import Books, new_id
from sandbox.simulator.records import Card, Change, ChangeKind, Payment
from sandbox.simulator.tokens import behaviour_of

HOLD_LIFETIME = timedelta(days=7)
LATE = timedelta(days=1)
FEE_BPS = {"stripe": 290, "adyen": 200}


def authorize(books: Books, payment: Payment, *, cardholder_present: bool) -> None:
    books.journal.save(payment)
    books.payments_by_key[payment.provider, payment.key] = payment
    behaviour = behaviour_of(payment.token)
    if behaviour.needs_action and cardholder_present:
        payment.status = "needs_action"
        books.schedule(expire, payment, HOLD_LIFETIME)
    elif behaviour.needs_action:
        _decline(books, payment, "needs_authentication")
    elif behaviour.pending_for:
        books.schedule(ask_issuer, payment, behaviour.pending_for)
    else:
        ask_issuer(books, payment.id)


def authenticate(books: Books, payment: Payment, *, passed: bool) -> None:
    books.unschedule(expire, payment)
    if passed:
        ask_issuer(books, payment.id)
    else:
        _decline(books, payment, "failed_authentication")


def ask_issuer(books: Books, payment_id: str) -> None:
    payment = books.payments[payment_id]
    behaviour = behaviour_of(payment.token)
    if answer := _next_answer(books, payment, behaviour.answers):
        _decline(books, payment, answer)
        return
    if behaviour.partial and payment.provider == "adyen":
        payment.shortfall = units.round_down("adyen", payment.amount // 2, payment.currency)
        payment.amount -= payment.shortfall
    if payment.manual:
        payment.status, payment.expires_at = "held", books.now + HOLD_LIFETIME
        books.schedule(expire, payment, HOLD_LIFETIME)
    else:
        payment.status = "captured"
        change = new_change(books, payment, "capture", key=payment.key, amount=payment.amount)
        change.automatic = True
        _take(books, payment, change)
    books.publish(payment)


def save_card(books: Books, payment: Payment) -> None:
    """The provider checks the card with an authorization of nothing."""
    payment.status = "saved"
    books.publish(payment)


def expire(books: Books, payment_id: str) -> None:
    books.payments[payment_id].status = "expired"
    books.publish(books.payments[payment_id])


def new_change(books: Books, payment: Payment, kind: ChangeKind, *, key: str, amount: int) -> Change:
    """An increment's amount is the new total."""
    return Change(
        id=new_id(payment.provider, "re" if kind == "refund" else kind),
        kind=kind,
        payment_id=payment.id,
        provider=payment.provider,
        token=payment.token,
        key=key,
        amount=amount,
        currency=payment.currency,
        created_at=books.now,
    )


def refusal_of(payment: Payment, change: Change) -> str:
    if change.kind == "refund":
        if payment.open_disputes and payment.provider == "stripe":
            return "disputed"
        return "" if 0 < change.amount <= payment.captured - payment.refunded else "exceeds_captured"
    if change.kind == "cancel":
        return "" if payment.status in ("held", "needs_action") else "not_held"
    if payment.status != "held":
        return "not_held"
    if change.kind == "capture":
        return "" if 0 < change.amount <= payment.amount - payment.captured else "exceeds_hold"
    floor = payment.captured if payment.provider == "adyen" else payment.amount  # Only Adyen lowers a hold.
    if not payment.incremental or change.amount <= floor:
        return "not_incrementable"
    return "declined" if behaviour_of(payment.token).refuses_increments else ""


def apply(books: Books, payment: Payment, change: Change, *, final: bool = False) -> None:
    """Makes a change against which `refusal_of` has nothing."""
    books.journal.save(payment)
    match change.kind:
        case "increment":
            payment.amount = change.amount
        case "capture":
            _take(books, payment, change)
            if final or payment.captured == payment.amount:
                _end_hold(books, payment)
        case "cancel":
            _end_hold(books, payment)
        case "refund":
            payment.refunded += change.amount
            payment.refund_ids.append(change.id)
            if pending_for := behaviour_of(payment.token).pending_for:
                change.status = "pending"
                books.schedule(confirm_refund, change, pending_for)
            else:
                _give_back(books, change)
    books.publish(change)


def confirm_refund(books: Books, refund_id: str) -> None:
    _give_back(books, books.changes[refund_id])
    books.publish(books.changes[refund_id])


def fail_refund(books: Books, refund_id: str) -> None:
    refund = books.changes[refund_id]
    payment = books.payments[refund.payment_id]
    refund.status = behaviour_of(refund.token).refund_ends or "failed"
    payment.refunded -= refund.amount
    books.journal.save(payment)
    books.move("refund_failed", refund)
    books.publish(refund)


def fail_capture(books: Books, capture_id: str) -> None:
    capture = books.changes[capture_id]
    payment = books.payments[capture.payment_id]
    capture.status = "failed"
    payment.captured -= capture.amount
    books.journal.save(payment)
    for refund_id in reversed(payment.refund_ids):
        if payment.refunded > payment.captured and books.changes[refund_id].status == "succeeded":
            fail_refund(books, refund_id)
    books.move("capture_failed", capture)
    books.publish(capture)
    if behaviour_of(payment.token).recaptures:
        books.schedule(recapture, capture, LATE)


def recapture(books: Books, capture_id: str) -> None:
    capture = books.changes[capture_id]
    payment = books.payments[capture.payment_id]
    capture.status = "succeeded"
    payment.captured += capture.amount
    books.journal.save(payment)
    books.move("capture", capture)
    books.publish(capture)


def charge_back(books: Books, capture_id: str) -> None:
    capture = books.changes[capture_id]
    disputes.raise_dispute(books, books.payments[capture.payment_id], capture.amount, inquiry=False)


def _next_answer(books: Books, payment: Payment, answers: tuple[str, ...]) -> str:
    if len(answers) == 1:
        return answers[0]
    card_id = f"{payment.provider}:{payment.token}"
    card = books.journal.table(Card).get(card_id) or Card(id=card_id)
    card.attempts += 1
    books.journal.save(card)
    return answers[min(card.attempts, len(answers)) - 1]


def _decline(books: Books, payment: Payment, reason: str) -> None:
    payment.status, payment.decline = "declined", reason
    books.publish(payment)


def _take(books: Books, payment: Payment, capture: Change) -> None:
    payment.captured += capture.amount
    books.journal.save(capture)
    fee = capture.amount * FEE_BPS[payment.provider] // 10_000
    books.move("capture", capture, fee=units.round_down(payment.provider, fee, payment.currency))
    # Stripe has no event for a card capture that fails late.
    if behaviour_of(payment.token).capture_fails and payment.provider == "adyen":
        books.schedule(fail_capture, capture, LATE)
    if behaviour_of(payment.token).charged_back:
        books.schedule(charge_back, capture, behaviour_of(payment.token).charged_back_after)


def _give_back(books: Books, refund: Change) -> None:
    refund.status = "succeeded"
    books.move("refund", refund)
    if behaviour_of(refund.token).refund_ends:
        books.schedule(fail_refund, refund, LATE)


def _end_hold(books: Books, payment: Payment) -> None:
    payment.status = "captured" if payment.captured else "cancelled"
    books.unschedule(expire, payment)
