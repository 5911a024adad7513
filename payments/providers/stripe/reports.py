"""Stripe's itemized reports, and the balance history that its dashboard exports."""

from collections.abc import Callable

from payments.providers.reports.lines import BadReport, Layout, Line, LineKind
from payments.providers.reports.spelling import Spelling, currency_of
from payments.providers.stripe.objects import OPERATION

# The itemized reports give a category, and the dashboard a type.
_WORDS = {
    LineKind.CAPTURE: "charge payment",
    LineKind.CAPTURE_FAILED: "charge_failure payment_failure_refund",
    LineKind.REFUND: "refund payment_refund",
    LineKind.REFUND_FAILED: "refund_failure",
    LineKind.CHARGEBACK: "dispute",
    LineKind.CHARGEBACK_REVERSED: "dispute_reversal",
    LineKind.PAYOUT: "transfer",
    LineKind.PAYOUT_FAILED: "transfer_reversal transfer_refund transfer_cancel transfer_failure",
    LineKind.RELEASE: "partial_capture_reversal",
    LineKind.FEE: "fee network_cost stripe_fee stripe_fx_fee tax tax_fee",
    LineKind.RESERVE: "risk_reserved_funds reserved_funds",
    LineKind.BANK_PAYOUT: "payout payout_reversal payout_cancel payout_failure",
}
KINDS = {word: kind.value for kind, words in _WORDS.items() for word in words.split()}
_OUR_KEYS = [f"{made}_metadata[{OPERATION}]" for made in ("payment", "refund", "transfer")]


def _reader(spelling: Spelling, _account: str) -> Callable[..., Line]:
    amount_of = spelling.amount

    def read(cells: list[str]) -> Line:
        created, gross_cell, fee_cell, net_cell, paid = cells[:5]
        key, word, settled_in, source, paid_in, batch, intent, payment_key, refund_key, transfer_key = cells[5:]
        currency = net_currency = currency_of(settled_in)
        gross, fee, net = amount_of(gross_cell, currency), amount_of(fee_cell, currency), amount_of(net_cell, currency)
        if not key:
            raise BadReport("the transaction's ID is missing")
        amount, adds_up, word = gross, gross - fee == net, word.lower()
        kind = KINDS.get(word, "unknown")
        if paid and paid_in and currency_of(paid_in) != net_currency:
            currency = currency_of(paid_in)
            amount = abs(amount_of(paid, currency)) * (-1 if gross < 0 else 1)
        if word == "adjustment" and source.startswith(("dp_", "du_")):
            kind = "chargeback" if gross < 0 else "chargeback_reversed"
        elif kind == "bank_payout":
            # A payout belongs with its own rows, and one that came back with those of a later payout.
            batch = source if word == "payout" else "" if batch == source else batch
            # Reports differ on a payout's sign, so its type gives the direction.
            if (gross > 0) == (word == "payout"):
                amount, net = -gross, (-gross - fee if adds_up else -net)
        our_key = payment_key if kind == "capture" else refund_key or transfer_key
        day = spelling.day(created)
        return Line(
            key, word, kind, day, batch, intent, source, our_key, amount, currency, fee, net, net_currency, adds_up
        )

    return read


_SOURCE = "source_id|payout_id"
_JOINS = (_SOURCE, "customer_facing_currency", "automatic_payout_id", "payment_intent_id", *_OUR_KEYS)
ITEMIZED = Layout(
    provider="stripe",
    title="Stripe's itemized report",
    day="created_utc|created|effective_at_utc|effective_at",
    amounts=("gross", "fee", "net", "customer_facing_amount"),
    texts=("balance_transaction_id", "reporting_category", "currency", *_JOINS),
    optional=frozenset({"customer_facing_amount", *_JOINS}),
    reader=_reader,
)
_DASHBOARD_JOINS = (
    "Source",
    "Customer Facing Currency",
    "Transfer",
    "payment_intent_id",
    *[f"{OPERATION} (metadata)"] * 3,
)
BALANCE_HISTORY = Layout(
    provider="stripe",
    title="Stripe's balance history",
    day="Created (UTC)|Created",
    amounts=("Amount", "Fee", "Net", "Customer Facing Amount"),
    texts=("id", "Type", "Currency", *_DASHBOARD_JOINS),
    optional=frozenset({"Customer Facing Amount", *_DASHBOARD_JOINS}),
    reader=_reader,
)

_FIGURES = ["balance_transaction_id", "reporting_category", "currency", "gross", "fee", "net"]
_ACTIVITY = [*_FIGURES, "created_utc", "source_id", "customer_facing_amount", *_JOINS[1:]]
PAYOUT_RECONCILIATION = "payout_reconciliation.itemized.5"
# The first has each day's rows, the second says which payout took them, and the third has the payouts.
RUNS = {
    "balance_change_from_activity.itemized.3": _ACTIVITY,
    PAYOUT_RECONCILIATION: _ACTIVITY,
    "payouts.itemized.3": [*_FIGURES, "effective_at_utc", "payout_id"],
}
