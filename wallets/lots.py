"""Credits going into and out of lots, each with its posting."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from operator import attrgetter
from uuid import UUID

from django.db.models import Q, QuerySet

from core import clock
from core.db.group_commit import group_commit
from core.db.tables import Above
from core.db.transaction import Transaction
from core.events.outbox import emit
from core.models import Subledger
from core.money import CREDITS
from ledger.chart import Account, Code
from ledger.services import Move, post
from wallets import valuation
from wallets.models import CLAIMED, Lot, Wallet

Amounts = Sequence[Sequence[int]]  # Pairs of a lot's ID and a number of credits.


def add_lots(
    tx: Transaction,
    kind: str,
    wallet: Wallet,
    origin: UUID,
    *,
    paid: int = 0,
    free: int = 0,
    reason: str = "",
    expires_at: datetime | None = None,
) -> None:
    debtors = tx.filter(Lot, wallet.subledger, debt=Above(0))
    moves = []
    for is_paid, credits, source in ((True, paid, Code.SOLD), (False, free, Code.GRANTED)):
        if credits:
            lot = Lot(
                subledger=wallet.subledger,
                origin=origin,
                paid=is_paid,
                credits=credits,
                remaining=credits,
                valued=credits if is_paid else 0,
                reason=reason,
                expires_at=expires_at,
            )
            tx.save(lot)
            moves.append(Move(wallet.account(source), lot.account, credits))
    post(tx, kind, origin, CREDITS, *moves)
    if debtors:
        expire_and_repay(tx, wallet)


def _has_lapsed() -> Q:
    return Q(has_credits=True, paid=False, expires_at__lte=clock.now())


def lapsed() -> QuerySet[Lot]:
    return Lot.objects.filter(_has_lapsed())


def has_lapsed_credits(wallet: Wallet) -> bool:
    return lapsed().filter(subledger=wallet.subledger).exists()


def expire(wallet: Wallet) -> None:
    group_commit(lambda tx: expire_and_repay(tx, wallet), Subledger.of(wallet.id))


def expire_and_repay(tx: Transaction, wallet: Wallet) -> None:
    with changing_lots(tx, wallet):
        pass


@contextmanager
def changing_lots(tx: Transaction, wallet: Wallet) -> Iterator["WalletLots"]:
    """When the block ends, no credits are left in a lot that has lapsed or owes another, and none beside debt."""
    lots = WalletLots(tx, wallet)
    yield lots
    lots.finish()


class WalletLots:
    """A wallet's lots, changed in memory and written together, so that a thousand take the statements of a few."""

    def __init__(self, tx: Transaction, wallet: Wallet) -> None:
        self.tx, self.wallet = tx, wallet
        self._lots: dict[int, Lot] = {}
        self._paid_lot_of: dict[UUID, Lot] = {}  # By purchase.
        self._to_value: list[valuation.LotChange] = []

    def read(self, condition: Q) -> list[Lot]:
        """Oldest first."""
        # Sorted here, since `order_by` would tempt the planner to walk the primary key through every wallet.
        found = sorted(self.tx.select(Lot.within(self.wallet.subledger).filter(condition)), key=attrgetter("id"))
        new = [lot for lot in found if lot.id not in self._lots]
        for lot in new:
            self._lots[lot.id] = lot
            if lot.paid:
                self._paid_lot_of[lot.origin] = lot
        if purchases := [lot.origin for lot in new if lot.replaced and lot.origin not in self._paid_lot_of]:
            self.read(Q(origin__in=purchases))
        return found

    def put_back(self, kind: str, cause: UUID, source: Account, amounts: Amounts) -> None:
        self._read_all(lot_id for lot_id, _ in amounts)
        returned = [(self._lots[lot_id], credits) for lot_id, credits in amounts]
        post(
            self.tx,
            kind,
            cause,
            CREDITS,
            *(Move(source, self._change(kind, lot, credits), credits) for lot, credits in returned),
        )
        for lot, credits in returned:
            if lot.replaced:  # The player has paid for these, so they come back as paid credits.
                self._replace_spent_bonus(lot, -min(credits, lot.replaced))

    def park(self, purchase_id: UUID, paid_credits: int) -> list[list[int]]:
        """Sets aside that many of a purchase's paid credits, and its bonus. Returns what each lot gave."""
        paid, *bonuses = sorted(self.read(Q(origin=purchase_id)), key=lambda lot: not lot.paid)
        for bonus in bonuses:
            paid_credits -= bonus.spent
            self._replace_spent_bonus(bonus, bonus.spent)
        taken = [(paid, paid_credits), *((bonus, bonus.remaining) for bonus in bonuses)]
        self._take_out("refund_parked", purchase_id, Code.PARKED, taken)
        for lot, credits in taken:
            lot.refunded += credits
        return [[lot.id, credits] for lot, credits in taken]

    def undo_refund(self, purchase_id: UUID, source: Account, amounts: Amounts) -> None:
        self.put_back("refund_failed", purchase_id, source, amounts)
        for lot_id, credits in amounts:
            self._lots[lot_id].refunded -= credits

    def set_claim(self, lot: Lot, claim: int) -> int:
        """Makes `claim` the number of the lot's credits that are taken back. Returns the change."""
        owed, taken_back = self.wallet.account(Code.OWED), self.wallet.account(Code.TAKEN_BACK)
        change = claim - lot.claimed
        if change >= 0:
            post(self.tx, "chargeback", lot.origin, CREDITS, Move(owed, taken_back, change))
            lot.debt += change
        else:
            forgiven = min(lot.debt, -change)
            recovered = min(lot.written_off, -change - forgiven)
            moves = Move(taken_back, owed, forgiven), Move(taken_back, self.wallet.account(Code.WRITE_OFFS), recovered)
            post(self.tx, "chargeback_reversed", lot.origin, CREDITS, *moves)
            lot.debt -= forgiven
            lot.written_off -= recovered
            self.put_back("chargeback_reversed", lot.origin, taken_back, lot.uncover(-change - forgiven - recovered))
        return change

    def write_off(self, lot: Lot, credits: int) -> None:
        """A negative number makes them debt again."""
        move = Move(self.wallet.account(Code.WRITE_OFFS), self.wallet.account(Code.OWED), abs(credits))
        post(self.tx, "write_off", lot.origin, CREDITS, move if credits > 0 else move.reversed())
        lot.debt -= credits
        lot.written_off += credits

    def finish(self) -> None:
        self.read(CLAIMED)
        claimed = [lot for lot in self._oldest_first() if lot.claimed]
        self._return_borrowed(claimed)
        for lot in claimed:
            # Credits that come back to a lot whose money was lost are owed again, though the debt was written off.
            if (returned := min(lot.remaining - lot.debt, lot.written_off)) > 0:
                self.write_off(lot, -returned)
        self._expire()
        self._repay_debts([lot for lot in claimed if lot.debt])
        if self._to_value:
            valuation.value_changes(self.tx, self.wallet.subledger, self._to_value)

    def _read_all(self, ids: Iterable[int]) -> None:
        if missing := [lot_id for lot_id in ids if lot_id not in self._lots]:
            self.read(Q(pk__in=missing))

    def _oldest_first(self) -> list[Lot]:
        return [self._lots[lot_id] for lot_id in sorted(self._lots)]

    def _change(self, kind: str, lot: Lot, credits: int) -> Account:
        """Returns the account on which the caller must post the change."""
        lot.remaining += credits
        if lot.paid:
            self._to_value.append(valuation.LotChange(kind, lot.id, credits))
        return lot.account

    def _take_out(self, kind: str, cause: UUID, code: Code, taken: Sequence[tuple[Lot, int]]) -> None:
        target = self.wallet.account(code)
        post(
            self.tx,
            kind,
            cause,
            CREDITS,
            *(Move(self._change(kind, lot, -credits), target, credits) for lot, credits in taken),
        )

    def _replace_spent_bonus(self, bonus: Lot, credits: int) -> None:
        """Makes it as if paid credits had been spent in place of that much bonus. A negative number undoes it."""
        source = self._change("spent_bonus", self._paid_lot_of[bonus.origin], -credits)
        move = Move(source, self._change("spent_bonus", bonus, credits), abs(credits))
        post(self.tx, "spent_bonus", bonus.origin, CREDITS, move if credits > 0 else move.reversed())
        bonus.replaced += credits

    def _return_borrowed(self, claimed: list[Lot]) -> None:
        """Credits that come back to a charged-back lot take the place of those that other lots gave for it.

        Otherwise a grant that repaid the debt would reappear as paid credits.
        """
        # A lot that gets its credits back may have borrowed in its turn.
        while refilled := [lot for lot in claimed if lot.remaining > lot.debt and lot.borrowed]:
            self._read_all(lot_id for lot in refilled for lot_id, _ in lot.covered_by)
            for lot in refilled:
                credits = min(lot.remaining - lot.debt, lot.borrowed)
                self.put_back(
                    "debt_repaid", lot.origin, self._change("debt_repaid", lot, -credits), lot.uncover(credits)
                )
                lot.cover(lot.id, credits)

    def _expire(self) -> None:
        self.read(_has_lapsed())
        now = clock.now()
        for lot in self._oldest_first():
            if lot.remaining and lot.expires_at and lot.expires_at <= now:
                facts = {"id": lot.origin, "player": self.wallet.player, "credits": lot.remaining}
                self._take_out("expiry", lot.origin, Code.EXPIRED, [(lot, lot.remaining)])
                emit(self.tx, self.wallet.subledger, "credits.expired", facts)

    def _repay_debts(self, debtors: list[Lot]) -> None:
        for debtor in debtors:
            self._repay(debtor, deque([debtor]))
        if not any(debtor.debt for debtor in debtors):
            return
        self.read(Q(has_credits=True))
        in_spend_order = sorted(self._oldest_first(), key=lambda lot: (not lot.expires_at, lot.expires_at))
        sources = {paid: deque(lot for lot in in_spend_order if lot.paid == paid) for paid in (True, False)}
        for debtor in debtors:
            # Paid credits cover paid ones first, so that no free credit is used up while a refundable one stays.
            self._repay(debtor, sources[debtor.paid], sources[not debtor.paid])

    def _repay(self, debtor: Lot, *queues: deque[Lot]) -> None:
        """Takes from the front of each queue in turn, and drops the lots that it empties."""
        taken = []
        for queue in queues:
            while queue and debtor.debt:
                source = queue[0] if queue[0].remaining > debtor.debt else queue.popleft()
                if credits := min(source.remaining, debtor.debt):
                    debtor.debt -= credits
                    debtor.cover(source.id, credits)
                    taken.append((source, credits))
        self._take_out("debt_repaid", debtor.origin, Code.OWED, taken)
