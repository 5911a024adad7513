"""Settlement reports. A row is one movement and never changes, so a later report holds every earlier one."""

import csv
import io
from collections.abc import Callable
from zoneinfo import ZoneInfo

from core.money import to_major
from sandbox.simulator.records import Movement
from sandbox.simulator.stripe.objects import charge_id
from sandbox.simulator.wire import Wire

STRIPE_COLUMNS = (
    "balance_transaction_id,created_utc,available_on_utc,currency,gross,fee,net,reporting_category,"
    "description,source_id,payment_intent_id,charge_id,customer_facing_amount,customer_facing_currency"
)
STRIPE_CATEGORIES = {
    "capture": "charge",
    "refund": "refund",
    "refund_failed": "refund_failure",
    "chargeback": "dispute",
    "chargeback_reversed": "dispute_reversal",
    "payout": "transfer",
    "payout_returned": "transfer_reversal",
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
}
ADYEN_ZONE = ZoneInfo("Europe/Amsterdam")


def write(wire: Wire) -> str:
    columns, row = _LAYOUTS[wire.name]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns.split(","))
    writer.writeheader()
    writer.writerows(row(wire, each) for each in wire.books.movements.values() if each.provider == wire.name)
    return text.getvalue()


def _stripe_row(wire: Wire, movement: Movement) -> dict[str, object]:
    currency, payment = movement.currency, movement.payment_reference
    gross, created = to_major(movement.signed_amount, currency), f"{movement.created_at:%Y-%m-%d %H:%M:%S}"
    return {
        "balance_transaction_id": movement.id,
        "created_utc": created,
        "available_on_utc": created,
        "currency": currency.lower(),
        "gross": gross,
        "fee": to_major(movement.fee, currency),
        "net": to_major(movement.signed_amount - movement.fee, currency),
        "reporting_category": STRIPE_CATEGORIES[movement.kind],
        "source_id": charge_id(payment) if movement.kind == "capture" else movement.reference,
        "payment_intent_id": payment,
        "charge_id": charge_id(payment) if payment else "",
        "customer_facing_amount": gross if payment else "",
        "customer_facing_currency": currency.lower() if payment else "",
    }


def _adyen_row(wire: Wire, movement: Movement) -> dict[str, object]:
    books, currency = wire.books, movement.currency
    payment = books.payments.get(movement.payment_reference)
    change = books.changes.get(movement.reference)
    dispute = books.disputes.get(movement.reference)
    second_chargeback = dispute and movement.id in dispute.movement_ids[2:]
    side = "Credit" if movement.signed_amount > 0 else "Debit"
    created = movement.created_at.astimezone(ADYEN_ZONE)
    return {
        "Company Account": "Quittance",
        "Merchant Account": wire.settings["merchant_account"],
        "Psp Reference": payment.id if payment else movement.reference,
        "Merchant Reference": payment.key if payment else movement.key,
        "Payment Method": "mc" if payment else "bankTransfer_IBAN",
        "Creation Date": f"{created:%Y-%m-%d %H:%M:%S}",
        "TimeZone": created.tzname(),
        "Type": "SecondChargeback" if second_chargeback else ADYEN_TYPES[movement.kind],
        "Modification Reference": movement.reference,
        "Gross Currency": currency,
        f"Gross {side} (GC)": to_major(movement.amount, currency),
        "Exchange Rate": 1,
        "Net Currency": currency,
        f"Net {side} (NC)": to_major(abs(movement.signed_amount - movement.fee), currency),
        "Commission (NC)": to_major(movement.fee, currency) if movement.fee else "",
        "Modification Merchant Reference": ("<auto>" if change.automatic else change.key) if change else "",
        "Batch Number": 1,
    }


_LAYOUTS: dict[str, tuple[str, Callable[[Wire, Movement], dict[str, object]]]] = {
    "stripe": (STRIPE_COLUMNS, _stripe_row),
    "adyen": (ADYEN_COLUMNS, _adyen_row),
}
