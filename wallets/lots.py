"""Credits going into and out of lots, each with its posting. The caller holds the player's subledger."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import F, QuerySet

from core import clock
from core.events.outbox import emit
from core.money import CREDITS
from core.tables import Above
from ledger.chart import Account, Code
from ledger.services import Move, post
from wallets import valuation
from wallets.models import CLAIMED, Lot, Wallet

Amounts = Sequence[Sequence[int]]  # Pairs of a lot's ID and a number of credits.


def add(
    kind: str,
    wallet: Wallet,
    origin: UUID,
    *,
    paid: int = 0,
    free: int = 0,
    reason: str = "",
    expires_at: datetime | None = None,
) -> None:
    debtors = Lot.where(wallet.subledger, debt=Above(0))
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
            lot.store()
            moves.append(Move(wallet.account(source), lot.account, credits))
    post(kind, origin, CREDITS, *moves)
    if debtors:
        tidy(wallet)


def _change(subledger: int, amounts: Amounts, sign: int) -> list[tuple[Account, int]]:
    lots = Lot.within(subledger)
    for lot_id, credits in amounts:
        lots.filter(pk=lot_id).update(remaining=F("remaining") + sign * credits)
    by_id = lots.in_bulk([lot_id for lot_id, _ in amounts])
    return [(by_id[lot_id].account, credits) for lot_id, credits in amounts]


def take_out(kind: str, cause: UUID, target: Account, amounts: Amounts) -> None:
    moves = [Move(lot, target, credits) for lot, credits in _change(target.subledger, amounts, -1)]
    post(kind, cause, CREDITS, *moves)
    valuation.follow(kind, target.subledger)


def put_back(kind: str, cause: UUID, source: Account, amounts: Amounts) -> None:
    """Follow it with `tidy`, since a lot may have lapsed or been charged back."""
    moves = [Move(source, lot, credits) for lot, credits in _change(source.subledger, amounts, 1)]
    post(kind, cause, CREDITS, *moves)
    valuation.follow(kind, source.subledger)


def set_claim(wallet: Wallet, lot: Lot, claim: int) -> int:
    """Makes `claim` the number of the lot's credits that are taken back. Returns the change. Follow with `tidy`."""
    owed, taken_back = wallet.account(Code.OWED), wallet.account(Code.TAKEN_BACK)
    change = claim - lot.debt - lot.written_off - sum(credits for _, credits in lot.covered_by)
    if change >= 0:
        post("chargeback", lot.origin, CREDITS, Move(owed, taken_back, change))
        lot.debt += change
    else:
        forgiven = min(lot.debt, -change)
        recovered = min(lot.written_off, -change - forgiven)
        moves = Move(taken_back, owed, forgiven), Move(taken_back, wallet.account(Code.WRITE_OFFS), recovered)
        post("chargeback_reversed", lot.origin, CREDITS, *moves)
        lot.debt -= forgiven
        lot.written_off -= recovered
        put_back("chargeback_reversed", lot.origin, taken_back, lot.uncover(-change - forgiven - recovered))
    lot.save(update_fields=["debt", "written_off", "covered_by"])
    return change


def write_off(wallet: Wallet, lot: Lot) -> None:
    post("write_off", lot.origin, CREDITS, Move(wallet.account(Code.WRITE_OFFS), wallet.account(Code.OWED), lot.debt))
    lot.debt, lot.written_off = 0, lot.written_off + lot.debt
    lot.save(update_fields=["debt", "written_off"])


def lapsed() -> QuerySet[Lot]:
    return Lot.objects.filter(has_credits=True, paid=False, expires_at__lte=clock.now())


def tidy(wallet: Wallet) -> None:
    """Leaves no credits in a lot that has lapsed or owes another lot, and none at all beside debt."""
    is_claimed = Lot.within(wallet.subledger).filter(CLAIMED).exists()
    if is_claimed:
        _return_borrowed(wallet)
        _recover_written_off(wallet)
    _expire(wallet)
    if is_claimed:
        _repay_debts(wallet)


def _repay_debts(wallet: Wallet) -> None:
    debtors = list(Lot.within(wallet.subledger).filter(debt__gt=0).order_by("id"))
    full = Lot.within(wallet.subledger).filter(has_credits=True)
    for debtor in debtors:
        _repay(wallet, debtor, full.filter(pk=debtor.pk))
    for debtor in debtors:
        # Paid credits cover paid ones first, so that no free credit is used up while a refundable one stays.
        _repay(wallet, debtor, full.order_by("-paid" if debtor.paid else "paid", "expires_at", "id"))


def _return_borrowed(wallet: Wallet) -> None:
    """Credits that come back to a charged-back lot take the place of those that other lots gave for it.

    Otherwise a grant that repaid the debt would reappear as paid credits.
    """
    refilled = Lot.within(wallet.subledger).filter(CLAIMED, remaining__gt=F("debt")).order_by("id")
    while lot := next((lot for lot in refilled.all() if lot.borrowed), None):
        credits = min(lot.remaining - lot.debt, lot.borrowed)
        put_back("debt_repaid", lot.origin, lot.account, lot.uncover(credits))
        lot.cover(lot.id, credits)
        lot.remaining -= credits
        lot.save(update_fields=["remaining", "covered_by"])
        valuation.follow("debt_repaid", wallet.subledger)


def _recover_written_off(wallet: Wallet) -> None:
    """Credits that come back to a lot whose money was lost are owed again, though the debt was written off."""
    for lot in Lot.within(wallet.subledger).filter(CLAIMED, written_off__gt=0, remaining__gt=F("debt")):
        credits = min(lot.remaining - lot.debt, lot.written_off)
        owed_again = Move(wallet.account(Code.OWED), wallet.account(Code.WRITE_OFFS), credits)
        post("write_off", lot.origin, CREDITS, owed_again)
        lot.debt, lot.written_off = lot.debt + credits, lot.written_off - credits
        lot.save(update_fields=["debt", "written_off"])


def _expire(wallet: Wallet) -> None:
    for lot in lapsed().filter(subledger=wallet.subledger):
        take_out("expiry", lot.origin, wallet.account(Code.EXPIRED), [(lot.id, lot.remaining)])
        emit(wallet.subledger, "credits.expired", {"id": lot.origin, "player": wallet.player, "credits": lot.remaining})


def _repay(wallet: Wallet, debtor: Lot, sources: QuerySet[Lot]) -> None:
    taken = []
    for source in sources if debtor.debt else []:
        if credits := min(source.remaining, debtor.debt):
            debtor.debt -= credits
            debtor.cover(source.id, credits)
            taken.append([source.id, credits])
    if taken:
        take_out("debt_repaid", debtor.origin, wallet.account(Code.OWED), taken)
        debtor.save(update_fields=["debt", "covered_by"])
