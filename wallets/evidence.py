"""What a wallet's record says, for the bank that judges a dispute of one of its purchases."""

from django.db.models import BooleanField, Count, QuerySet, Sum
from django.db.models.expressions import RawSQL

from core.db.transaction import Transaction
from core.ids import id_range
from payments.disputes.evidence import MOST_ROWS, when
from payments.disputes.pdf import Section
from payments.models import Payment
from wallets.models import Lot, Purchase, Spend, Wallet

DELIVERIES: dict[str, str] = {
    Spend.Status.CONSUMED: "delivered and used",
    Spend.Status.DELIVERED: "delivered",
    Spend.Status.PENDING: "not confirmed",
    Spend.Status.REFUNDED: "refunded",
}


def story(tx: Transaction, payment: Payment) -> list[Section]:
    [wallet] = tx.filter(Wallet, payment.subledger)
    purchase = tx.get(Purchase, payment.owner)
    lots = tx.filter(Lot, wallet.subledger, origin=purchase.id)
    facts: dict[str, object] = {
        "Player": wallet.player,
        "Wallet opened": when(wallet.created_at),
        "Pack": purchase.pack,
        "Order": purchase.reference,
        "Credits bought": f"{purchase.credits:,}",
        "Bonus credits": f"{purchase.bonus_credits:,}" if purchase.bonus_credits else None,
        "Credited to the wallet": when(lots[0].created_at) if lots else "never",
    }
    spends = _spends_from(wallet, lots)
    totals = list(spends.values_list("status").annotate(count=Count("*"), credits=Sum("price")).order_by("status"))
    summary: dict[str, object] = {
        DELIVERIES[status].capitalize(): f"{count:,} {'items' if count > 1 else 'item'}, for {credits:,} credits"
        for status, count, credits in totals
    }
    rows = [
        (when(spend.created_at), f"{spend.price:,}", DELIVERIES[spend.status], spend.item)
        for spend in spends.order_by("created_at", "-balance")[:MOST_ROWS]
    ]
    return [
        Section("The credits", facts),
        Section(
            "What these credits were spent on, in whole or in part",
            summary,
            "" if rows else "Nothing.",
            ("Time", "Credits", "Delivery", "Item"),
            rows,
            row_count=sum(count for _, count, _ in totals),
        ),
    ]


def _spends_from(wallet: Wallet, lots: list[Lot]) -> QuerySet[Spend]:
    drew_on_them = RawSQL("lots[:][1:1] && %s::bigint[]", [[lot.id for lot in lots]], BooleanField())
    return Spend.within(wallet.subledger).filter(drew_on_them, id__range=id_range(wallet.subledger))
