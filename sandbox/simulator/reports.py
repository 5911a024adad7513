"""Settlement reports. A day's movements are a batch, and a row's figures never change."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from core.money import to_major
from sandbox.simulator.books import Books
from sandbox.simulator.records import BankSchedule, Movement
from sandbox.simulator.stripe.objects import charge_id
from sandbox.simulator.tokens import behaviour_of
from sandbox.simulator.wire import Json, Wire

STRIPE_COLUMNS = (
    "balance_transaction_id,created_utc,available_on_utc,currency,gross,fee,net,reporting_category,"
    "description,source_id,payment_intent_id,charge_id,customer_facing_amount,customer_facing_currency,"
    "automatic_payout_id"
)
STRIPE_CATEGORIES = {
    "capture": "charge",
    "refund": "refund",
    "refund_failed": "refund_failure",
    "chargeback": "dispute",
    "chargeback_reversed": "dispute_reversal",
    "payout": "transfer",
    "payout_returned": "transfer_reversal",
    "bank_payout": "payout",
}
ADYEN_COLUMNS = (
    "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,"
    "Type,Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,"
    "Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC),Markup (NC),Scheme Fees (NC),"
    "Interchange (NC),Payment Method Variant,Modification Merchant Reference,Batch Number"
)
ADYEN_TYPES = {
    "capture": "Settled",
    "capture_failed": "SettledReversed",
    "refund": "Refunded",
    "refund_failed": "RefundedReversed",
    "chargeback": "Chargeback",
    "chargeback_reversed": "ChargebackReversed",
    "payout": "PaidOut",
    "payout_returned": "PaidOutReversed",
    "bank_payout": "MerchantPayout",
}
COLUMNS = {"stripe": STRIPE_COLUMNS.split(","), "adyen": ADYEN_COLUMNS.split(",")}
ADYEN_ZONE = ZoneInfo("Europe/Amsterdam")
CONVERTED_TO, RATE = "CHF", Decimal("0.9375")


class Row(NamedTuple):
    movement: Movement
    gross: int  # These three are as it settled.
    fee: int
    currency: str
    batch: int
    closes_at: datetime
    bank_payout: str = ""


def is_in_accounting_report(books: Books, movement: Movement) -> bool:
    return bool((payout := books.payouts.get(movement.reference)) and payout.category)


def rows(wire: Wire) -> Iterator[Row]:
    days: defaultdict[date, list[Movement]] = defaultdict(list)
    for movement in wire.books.movements.values():
        if movement.provider == wire.name and not is_in_accounting_report(wire.books, movement):
            days[movement.created_at.astimezone(UTC).date()].append(movement)
    schedule = wire.books.journal.table(BankSchedule).get(wire.name)
    for batch, (day, movements) in enumerate(days.items(), 1):
        closes_at = datetime.combine(day + timedelta(days=1), time(), UTC)
        settled = [Row(movement, *_settle(movement), batch, closes_at) for movement in movements]
        is_paid_out = schedule and schedule.since < closes_at <= wire.books.now
        yield from _paid_out(settled) if is_paid_out else settled


def nets(wire: Wire) -> Counter[str]:
    totals = Counter[str]()
    for row in rows(wire):
        totals[row.currency] += row.gross - row.fee
    for movement in wire.books.movements.values():
        if movement.provider == wire.name and is_in_accounting_report(wire.books, movement):
            totals[movement.currency] += movement.signed_amount
    return totals


def can_pay_out(wire: Wire, amount: int, currency: str) -> bool:
    """Whether the account's balance covers it, after the fees and the payouts to the platform's bank."""
    account = wire.books.account(wire.name)
    if account.currencies and currency not in account.currencies:
        return False
    if account.balance is None:
        return True
    return amount <= account.balance + nets(wire)[currency]


def _settle(movement: Movement) -> tuple[int, int, str]:
    figures = movement.signed_amount, movement.fee
    converted = behaviour_of(movement.token).converted and movement.kind.startswith(("capture", "refund"))
    if not converted or movement.currency == CONVERTED_TO:
        return *figures, movement.currency
    gross, fee = (round(to_major(figure, movement.currency) * RATE * 100) for figure in figures)
    return gross, fee, CONVERTED_TO


def _paid_out(batch: list[Row]) -> Iterator[Row]:
    """Each currency that ends the day above zero goes to the bank."""
    first, totals = batch[0], Counter[str]()
    for row in batch:
        totals[row.currency] += row.gross - row.fee
    names = {currency: f"po_{first.movement.id[-12:]}{currency}" for currency in +totals}
    yield from (row._replace(bank_payout=names.get(row.currency, "")) for row in batch)
    for currency, name in names.items():
        payout = Movement(
            id=f"txn_{name[3:]}",
            kind="bank_payout",
            provider=first.movement.provider,
            token="",
            key="",
            amount=totals[currency],
            currency=currency,
            created_at=first.closes_at,
            reference=name,
        )
        yield Row(payout, -payout.amount, 0, currency, first.batch, first.closes_at, name)


def write(wire: Wire, chosen: Iterable[Row], columns: list[str]) -> str:
    cells = _stripe_cells if wire.name == "stripe" else _adyen_cells
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(cells(wire, row) for row in chosen)
    return text.getvalue()


def _stripe_cells(wire: Wire, row: Row) -> Json:
    movement, created = row.movement, f"{row.movement.created_at:%Y-%m-%d %H:%M:%S}"
    payment, change = wire.books.payments.get(movement.payment_reference), wire.books.changes.get(movement.reference)
    cells = {
        "balance_transaction_id": movement.id,
        **dict.fromkeys(("created_utc", "available_on_utc", "effective_at_utc"), created),
        "currency": row.currency.lower(),
        "gross": to_major(row.gross, row.currency),
        "fee": to_major(row.fee, row.currency),
        "net": to_major(row.gross - row.fee, row.currency),
        "reporting_category": STRIPE_CATEGORIES[movement.kind],
        "source_id": charge_id(movement.payment_reference) if movement.kind == "capture" else movement.reference,
        **dict.fromkeys(("automatic_payout_id", "payout_id"), row.bank_payout),
    }
    if payment:
        cells |= {
            "payment_intent_id": payment.id,
            "charge_id": charge_id(payment.id),
            "customer_facing_amount": to_major(movement.signed_amount, movement.currency),
            "customer_facing_currency": movement.currency.lower(),
            **{f"payment_metadata[{name}]": value for name, value in payment.metadata.items()},
        }
    if change and change.kind == "refund":
        cells |= {f"refund_metadata[{name}]": value for name, value in change.metadata.items()}
    if payout := wire.books.payouts.get(movement.reference):
        cells |= {f"transfer_metadata[{name}]": value for name, value in payout.metadata.items()}
    return cells


def _adyen_cells(wire: Wire, row: Row) -> Json:
    books, movement = wire.books, row.movement
    payment = books.payments.get(movement.payment_reference)
    change = books.changes.get(movement.reference)
    dispute = books.disputes.get(movement.reference)
    second_chargeback = dispute and movement.id in dispute.movement_ids[2:]
    side = "Credit" if movement.signed_amount > 0 else "Debit"
    created = movement.created_at.astimezone(ADYEN_ZONE)
    cells = {
        "Company Account": "Quittance",
        "Merchant Account": wire.settings["merchant_account"],
        "Creation Date": f"{created:%Y-%m-%d %H:%M:%S}",
        "TimeZone": created.tzname(),
        "Type": "SecondChargeback" if second_chargeback else ADYEN_TYPES[movement.kind],
        "Net Currency": row.currency,
        f"Net {side} (NC)": to_major(abs(row.gross - row.fee), row.currency),
        "Batch Number": row.batch,
    }
    if movement.kind == "bank_payout":
        return cells | {"Modification Reference": f"TX{movement.id[4:]}XT batch {row.batch}"}
    return cells | {
        "Psp Reference": payment.id if payment else movement.reference,
        "Merchant Reference": payment.key if payment else movement.key,
        "Payment Method": "mc" if payment else "bankTransfer_IBAN",
        "Modification Reference": movement.reference,
        "Gross Currency": movement.currency,
        f"Gross {side} (GC)": to_major(movement.amount, movement.currency),
        "Exchange Rate": 1 if row.currency == movement.currency else RATE,
        "Commission (NC)": to_major(row.fee, row.currency) if row.fee else "",
        "Modification Merchant Reference": ("<auto>" if change.automatic else change.key) if change else "",
    }
