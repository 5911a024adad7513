from datetime import timedelta

from sandbox.simulator.adyen import accounting
from sandbox.simulator.books import Books
from sandbox.simulator.records import Payout
from sandbox.simulator.tokens import behaviour_of

TIME_TO_COME_BACK = timedelta(days=2)


def pay_out(books: Books, payout: Payout) -> None:
    books.payouts_by_key[payout.provider, payout.key] = payout
    ending = behaviour_of(payout.token).payout_ends
    if ending == "refused" or payout.unfunded:
        payout.status = "refused"
    else:
        _move(books, "payout", payout, payout.amount)
        if ending:
            books.schedule(return_payout, payout, TIME_TO_COME_BACK)
    books.publish(payout)


def return_payout(books: Books, payout_id: str) -> None:
    payout = books.payouts[payout_id]
    reverse(books, payout, payout.amount - payout.reversed)


def reverse(books: Books, payout: Payout, amount: int) -> None:
    payout.reversed += amount
    if payout.reversed == payout.amount:
        payout.status = behaviour_of(payout.token).payout_ends or "returned"
        books.unschedule(return_payout, payout)
    _move(books, "payout_returned", payout, amount)
    books.publish(payout)


def _move(books: Books, kind: str, payout: Payout, amount: int) -> None:
    books.move(kind, payout, amount=amount)
    if payout.category:
        accounting.schedule(books, payout)
