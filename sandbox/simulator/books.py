"""What both providers keep: their objects, the money that moved, and what they have yet to do."""

import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sandbox.simulator.agenda import Agenda
from sandbox.simulator.journal import Journal
from sandbox.simulator.records import Account, Change, Dispute, Movement, Payment, Payout, SavedCard, Subject, Timer


def new_id(provider: str, stripe_prefix: str) -> str:
    return f"{stripe_prefix}_{secrets.token_hex(12)}" if provider == "stripe" else secrets.token_hex(8).upper()


class Books:
    def __init__(self, journal: Journal, announce: Callable[[Subject], None]) -> None:
        self.journal = journal
        self.announce = announce  # Queues the webhooks that tell of a record as it now stands.
        self.now = datetime.now(UTC)  # Each transaction sets it from the sandbox's clock.
        self.payments = journal.table(Payment)
        self.changes = journal.table(Change)
        self.disputes = journal.table(Dispute)
        self.payouts = journal.table(Payout)
        self.movements = journal.table(Movement)
        self.timers = Agenda(journal, Timer)
        self.reindex()

    def reindex(self) -> None:
        self.payments_by_key = {(each.provider, each.key): each for each in self.payments.values()}
        self.payouts_by_key = {(each.provider, each.key): each for each in self.payouts.values()}
        self.movements_by_token: defaultdict[str, list[Movement]] = defaultdict(list)
        for movement in self.movements.values():
            self.movements_by_token[movement.token].append(movement)

    def account(self, provider: str) -> Account:
        return self.journal.table(Account).get(provider) or Account(id=provider)

    def saved_card(self, provider: str, token: str) -> SavedCard | None:
        card = self.journal.table(SavedCard).get(token)
        return card if card and card.provider == provider else None

    def payment_at(self, provider: str, payment_id: str) -> Payment | None:
        payment = self.payments.get(payment_id)
        return payment if payment and payment.provider == provider else None

    def publish(self, subject: Subject) -> None:
        self.journal.save(subject)
        self.announce(subject)

    def move(self, kind: str, cause: Change | Dispute | Payout, *, amount: int = 0, fee: int = 0) -> Movement:
        movement = Movement(
            id=new_id(cause.provider, "txn"),
            kind=kind,
            provider=cause.provider,
            token=cause.token,
            key=cause.key,
            amount=amount or cause.amount,
            currency=cause.currency,
            created_at=self.now,
            reference=cause.id,
            payment_reference="" if isinstance(cause, Payout) else cause.payment_id,
            fee=fee,
        )
        self.journal.save(movement)
        self.movements_by_token[movement.token].append(movement)
        return movement

    def schedule(self, action: "Action", subject: Subject, delay: timedelta) -> None:
        name = action.__name__
        self.timers.add(Timer(id=f"{name}:{subject.id}", action=name, subject_id=subject.id, due_at=self.now + delay))

    def unschedule(self, action: "Action", subject: Subject) -> None:
        self.journal.delete(Timer, f"{action.__name__}:{subject.id}")


Action = Callable[[Books, str], None]  # Takes the ID of its subject.
