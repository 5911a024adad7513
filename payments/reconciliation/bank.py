"""A provider's payouts to our bank: in transit from their row until finance has seen them arrive."""

from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Sum

from core import clock
from core.db.transaction import Transaction
from core.ids import derived_id, random_id
from core.refusals import Invalid, Refusal, Refused
from ledger.chart import Code
from payments.providers.reports.lines import LineKind
from payments.reconciliation import postings
from payments.reconciliation.models import BankPayout, Break, Row, subledger_for


def send_off(provider: str, row_ids: list[int]) -> None:
    """Takes rows that have just been booked to `in_transit`."""
    subledger = subledger_for(provider).id
    BankPayout.objects.bulk_create(
        BankPayout(
            id=derived_id(subledger, "bank payout", row.id),
            subledger=subledger,
            provider=provider,
            row=row,
            batch=row.batch if row.net < 0 else "",
            amount=-(row.net + row.fee),
            currency=row.net_currency,
        )
        for row in Row.within(subledger).filter(id__in=row_ids)
    )


def compare_with_rows(provider: str, batches: list[str]) -> None:
    """A batch and its payout make zero. A payout none of whose rows we hold cannot be checked."""
    subledger = subledger_for(provider).id
    payouts = BankPayout.within(subledger).filter(batch__in=batches).exclude(batch="")
    for payout in payouts.order_by("batch", "currency", "row").distinct("batch", "currency"):
        rows = Row.within(subledger).filter(batch=payout.batch, net_currency=payout.currency).exclude(batch="")
        if not rows.exclude(kind=LineKind.BANK_PAYOUT).exists():
            continue
        earlier = Break.within(subledger).filter(payout=payout, kind=Break.Kind.PAYOUT_DIFFERS)
        explained = earlier.filter(status__in=[Break.Status.ADJUSTED, Break.Status.WRITTEN_OFF])
        difference = -_sum(rows.filter(booked=True), "net") - _sum(explained, "amount")
        if difference:  # Otherwise the payout leaves out the rows in doubt, and their own breaks say all.
            difference -= _sum(_in_doubt(subledger, rows), "net")
        if known := earlier.filter(status=Break.Status.OPEN).first():
            known.amount = difference or known.amount
            if not difference:
                known.close(Break.Status.CLEARED, reason="Its rows now add up to it.")
            known.save()
        elif difference and not earlier.filter(status=Break.Status.DISMISSED, amount=difference).exists():
            _open_break(payout, Break.Kind.PAYOUT_DIFFERS, difference)


def _in_doubt(subledger: int, rows: QuerySet[Row]) -> QuerySet[Row]:
    """The latest version of each row that has an open break, and no version that is booked."""
    troubled = Break.within(subledger).filter(status=Break.Status.OPEN).values("row")
    booked = Row.within(subledger).filter(key=OuterRef("key"), booked=True)
    versions = rows.filter(~Exists(booked), id__in=troubled).order_by("key", "-id")
    return rows.filter(id__in=versions.distinct("key").values("id"))


def _sum(records: QuerySet[Any], field: str) -> int:
    return int(records.aggregate(total=Sum(field, default=0))["total"])


def confirm_arrival(tx: Transaction, payout_id: UUID, amount: int, *, by: str) -> None:
    """`amount` is what the bank shows, with no sign."""
    if amount < 0:
        raise Invalid("amount", "Expected zero or more")
    payout = tx.get(BankPayout, payout_id)
    if payout.confirmed_at:
        raise Refused(Refusal.ALREADY_RESOLVED)
    arrived = amount if payout.amount > 0 else -amount
    payout.arrived, payout.confirmed_at, payout.confirmed_by = arrived, clock.now(), by
    tx.save(payout)
    legs = postings.Legs({(Code.IN_TRANSIT, payout.currency): arrived, (Code.BANK, payout.currency): -arrived})
    postings.book(tx, postings.ARRIVED, payout.id, payout.provider, legs)
    if arrived != payout.amount:
        _open_break(payout, Break.Kind.ARRIVAL_DIFFERS, arrived - payout.amount)


def _open_break(payout: BankPayout, kind: str, difference: int) -> None:
    Break.objects.create(
        id=random_id(payout.subledger),
        subledger=payout.subledger,
        provider=payout.provider,
        kind=kind,
        payout=payout,
        amount=difference,
        currency=payout.currency,
        day=Row.within(payout.subledger).get(pk=payout.row_id).day,
    )
