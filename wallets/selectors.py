"""A wallet's balance, and the history that explains it."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from itertools import groupby, islice
from typing import TypeVar
from uuid import UUID

import msgspec

from core.db.transaction import Transaction, reading
from core.money import CREDITS
from core.refusals import Refusal, Refused
from ledger.chart import Code
from ledger.models import Balance, Entry
from wallets import lots
from wallets.models import Spend, Wallet

R = TypeVar("R")

ACCOUNTS = (Code.PAID, Code.FREE, Code.PARKED, Code.OWED)
# Where a page of history starts: below this entry, with the balances that stood there.
Position = tuple[int, dict[str, int]]


class Holdings(msgspec.Struct):
    balance: int
    paid: int
    free: int
    parked: int
    debt: int


class Line(Holdings):
    """One posting, with the wallet's holdings after it."""

    id: str
    created_at: datetime
    kind: str
    amount: int
    cause: UUID
    item: str | None


def _holdings(sums: Counter[str]) -> dict[str, int]:
    paid, free, parked, owed = (sums[code] for code in ACCOUNTS)
    return {"balance": paid + free + owed, "paid": paid, "free": free, "parked": parked, "debt": -owed}


def read_wallet(player: str, read: Callable[[Transaction, Wallet], R]) -> R:
    """Books lapsed credits first, so that a balance never shows credits that a spend would not take."""
    with reading() as tx:
        if not (wallet := Wallet.of(tx, player)):
            raise Refused(Refusal.NOT_FOUND)
        if not lots.has_lapsed_credits(wallet):
            return read(tx, wallet)
    lots.expire(wallet)
    with reading() as tx:
        return read(tx, wallet)


def _balances(tx: Transaction, wallet: Wallet) -> Counter[str]:
    return Counter({row.account: row.balance for row in tx.filter(Balance, wallet.subledger, currency=CREDITS)})


def holdings(tx: Transaction, wallet: Wallet) -> dict[str, int]:
    return _holdings(_balances(tx, wallet))


def history(
    tx: Transaction, wallet: Wallet, limit: int, position: Position | None = None
) -> tuple[list[Line], Position | None]:
    """Newest first. Each line's balance is worked back from the one after it."""
    entries = Entry.within(wallet.subledger).filter(account__in=ACCOUNTS).order_by("-id")
    sums = Counter(position[1]) if position else _balances(tx, wallet)
    rows = list((entries.filter(id__lt=position[0]) if position else entries)[: (limit + 1) * len(ACCOUNTS)])
    postings = [list(legs) for _, legs in islice(groupby(rows, lambda entry: entry.posting), limit + 1)]
    spends = Spend.within(wallet.subledger).filter(pk__in=[legs[0].cause for legs in postings])
    items = dict(spends.values_list("id", "item"))
    lines = []
    for legs in postings[:limit]:
        first, after = legs[-1], _holdings(sums)
        for leg in legs:
            sums[leg.account] -= leg.amount
        amount = after["balance"] - _holdings(sums)["balance"]
        lines.append(
            Line(
                **after,
                id=str(first.posting),
                created_at=first.posted_at,
                kind=first.kind,
                amount=amount,
                cause=first.cause,
                item=items.get(first.cause),
            )
        )
    return lines, (postings[limit - 1][-1].id, dict(sums)) if len(postings) > limit else None
