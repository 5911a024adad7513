"""Spends, and what happens to them afterwards. `sql/spend.sql` has the spend itself."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple
from uuid import UUID

import msgspec
from django.db import OperationalError, connection
from django.db.models import OuterRef, QuerySet, Subquery

from core import clock
from core.api.idempotency import Key
from core.db.locks import SHARED_WAIT_SECONDS, LockBusy, is_lock_conflict, limit_waits
from core.db.transaction import Transaction
from core.events.outbox import emit
from core.fields import Amount, Body, KeyText, Name
from core.ids import digest, subledger_number
from core.models import Request
from core.refusals import Refusal, Refused, reasons_by_code
from ledger.chart import Code
from wallets.lots import changing_lots
from wallets.models import Spend, Wallet
from wallets.refusals import WalletRefusal

DELIVERY_TIME = timedelta(hours=1)


class Order(Body):
    player: Name
    item: Name
    expected_price: Amount
    idempotency_key: KeyText


class SpendView(msgspec.Struct):
    id: UUID
    player: str
    item: str
    price: int
    status: str
    balance: int
    created_at: datetime


class Answer(NamedTuple):
    outcome: SpendView | Refused
    replayed: bool = False


class Prepared(msgspec.Struct):
    """A spend as `wallet_spend` takes it."""

    id: UUID
    subledger: int
    player: str
    client: int
    key: str
    fingerprint: int
    item: str
    price: int

    @classmethod
    def of(cls, client_id: int, order: Order) -> "Prepared":
        subledger, item, price = subledger_number("player", order.player), order.item, order.expected_price
        key = Key(client_id, order.idempotency_key, digest("spend", item, price))
        return cls(
            key.request_id(subledger), subledger, order.player, client_id, key.text, key.fingerprint, item, price
        )

    def outcome(self, refusal: str | None, balance: int, at: datetime) -> SpendView | Refused:
        if refusal:
            return Refused(reasons_by_code()[refusal])
        return SpendView(self.id, self.player, self.item, self.price, "pending", balance, at)

    def replay(self, first: Spend | Request) -> Answer:
        if isinstance(first, Spend) and (first.key, first.item, first.price) == (self.key, self.item, self.price):
            return Answer(self.outcome(None, first.balance, first.created_at), replayed=True)
        if isinstance(first, Request) and (first.key, first.fingerprint) == (self.key, self.fingerprint):
            return Answer(self.outcome(first.refusal, 0, first.created_at), replayed=True)
        return Answer(Refused(Refusal.IDEMPOTENCY_KEY_REUSED))


SPEND = "SELECT * FROM wallet_spend(%s, %s, %s, %s)"


def spend(orders: Sequence[tuple[int, Order]], *, wait: bool = True) -> list[Answer | LockBusy]:
    """Each order comes with its client's ID. One statement, and so one transaction, serves the whole list."""
    prepared = [Prepared.of(client_id, order) for client_id, order in orders]
    if not prepared:
        return []
    now = clock.now()
    try:
        with connection.cursor() as cursor:
            arguments: list[Any] = [msgspec.json.encode(prepared).decode(), now, now + DELIVERY_TIME, wait]
            cursor.execute(limit_waits(SHARED_WAIT_SECONDS) + SPEND, arguments)
            cursor.nextset()
            judged = {place: (refusal, balance) for place, refusal, balance in cursor.fetchall()}
    except OperationalError as error:
        if not is_lock_conflict(error):
            raise
        return [LockBusy() for _ in prepared]
    repeats = [asked.id for place, asked in enumerate(prepared, 1) if place not in judged]
    stored: list[Request | Spend] = [*Request.with_ids(repeats), *Spend.with_ids(repeats)] if repeats else []
    firsts = {row.id: row for row in stored}

    def answer(place: int, asked: Prepared) -> Answer | LockBusy:
        if place not in judged:
            return asked.replay(firsts[asked.id])
        return LockBusy() if judged[place][0] == "busy" else Answer(asked.outcome(*judged[place], now))

    return [answer(place, asked) for place, asked in enumerate(prepared, 1)]


def undelivered() -> QuerySet[Spend]:
    """Each with its `player`."""
    overdue = Spend.objects.filter(remind_at__isnull=False, created_at__lte=clock.now() - DELIVERY_TIME)
    return overdue.annotate(player=Subquery(Wallet.objects.filter(subledger=OuterRef("subledger")).values("player")))


def announce(tx: Transaction, player: str, spent: Spend, event_type: str, **data: object) -> None:
    emit(
        tx,
        spent.subledger,
        event_type,
        {"id": spent.id, "player": player, "item": spent.item, "price": spent.price, **data},
    )


def report_delivery(
    tx: Transaction, wallet: Wallet, spent: Spend, result: Literal["delivered", "failed", "consumed"]
) -> None:
    """The same report again changes nothing."""
    match result, spent.status:
        case "failed", Spend.Status.PENDING:
            refund(tx, wallet, spent, "delivery_failed")
        case "failed", Spend.Status.DELIVERED | Spend.Status.CONSUMED:
            raise Refused(WalletRefusal.ALREADY_DELIVERED)
        case "delivered" | "consumed", Spend.Status.REFUNDED:
            raise Refused(WalletRefusal.ALREADY_REFUNDED, "The spend is refunded, so take the item back.")
        case "delivered", Spend.Status.PENDING:
            spent.deliver()
            tx.save(spent)
        case "consumed", Spend.Status.PENDING | Spend.Status.DELIVERED:
            spent.consume()
            tx.save(spent)


def refund(tx: Transaction, wallet: Wallet, spent: Spend, reason: str, *, even_if_consumed: bool = False) -> None:
    """Returns the credits to the lots that they came from, with the event that takes the item back."""
    if spent.status == Spend.Status.REFUNDED:
        raise Refused(WalletRefusal.ALREADY_REFUNDED)
    if spent.status == Spend.Status.CONSUMED and not even_if_consumed:
        raise Refused(WalletRefusal.ITEM_CONSUMED)
    spent.refund()
    tx.save(spent)
    with changing_lots(tx, wallet) as lots:
        lots.put_back("item_refund", spent.id, wallet.account(Code.SPENT), spent.lots)
    announce(tx, wallet.player, spent, "spend.refunded", reason=reason)
