"""What can be asked of a wallet as a whole."""

from datetime import UTC, datetime
from uuid import UUID

from django.db.models import Q

from core import clock
from core.db.transaction import Transaction
from core.events.outbox import emit
from core.money import CREDITS
from core.refusals import Invalid, Refused
from ledger.chart import Code
from ledger.refusals import LedgerRefusal
from ledger.selectors import balances
from wallets.lots import add_lots, changing_lots
from wallets.models import Wallet


def grant(
    tx: Transaction, player: str, grant_id: UUID, credits: int, reason: str, expires_at: datetime | None = None
) -> None:
    if expires_at and not clock.now() < expires_at < datetime(3000, 1, 1, tzinfo=UTC):
        raise Invalid("expires_at", "Expected a time in the future, before the year 3000")
    wallet = Wallet.open(tx, player)
    add_lots(tx, "grant", wallet, grant_id, free=credits, reason=reason, expires_at=expires_at)
    facts = {"id": grant_id, "player": player, "credits": credits, "expires_at": expires_at}
    emit(tx, wallet.subledger, "credits.granted", facts)


def set_frozen(tx: Transaction, wallet: Wallet, frozen: bool, reason: str) -> None:
    """A frozen wallet refuses spends and purchases, and still takes refunds."""
    if wallet.frozen != frozen:
        wallet.frozen = frozen
        tx.save(wallet)
        news = "wallet.frozen" if frozen else "wallet.unfrozen"
        emit(tx, wallet.subledger, news, {"player": wallet.player, "reason": reason})


def write_off_debt(tx: Transaction, wallet: Wallet, reason: str) -> int:
    """Gives up the whole debt, and returns how much that was."""
    if not (debt := -balances(wallet.subledger, CREDITS)[Code.OWED]):
        raise Refused(LedgerRefusal.EXCEEDS_DEBT, "The wallet owes nothing.")
    with changing_lots(tx, wallet) as lots:
        for lot in lots.read(Q(debt__gt=0)):
            lots.write_off(lot, lot.debt)
    emit(tx, wallet.subledger, "wallet.debt_written_off", {"player": wallet.player, "credits": debt, "reason": reason})
    return debt
