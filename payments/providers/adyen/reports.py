"""Adyen's settlement details report, of which there is one for each batch."""

from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import count

from core.money import to_major
from payments.providers.reports.downloads import NoSuchReport, download
from payments.providers.reports.lines import BadReport, Layout, Line, LineKind, Scope
from payments.providers.reports.spelling import Spelling, currency_of, name_of, quoted

_WORDS = {
    LineKind.CAPTURE: "Settled",
    LineKind.CAPTURE_FAILED: "SettledReversed",
    LineKind.REFUND: "Refunded",
    LineKind.REFUND_FAILED: "RefundedReversed",
    LineKind.CHARGEBACK: "Chargeback SecondChargeback",
    LineKind.CHARGEBACK_REVERSED: "ChargebackReversed",
    LineKind.PAYOUT: "PaidOut",
    LineKind.PAYOUT_FAILED: "PaidOutReversed",
    LineKind.FEE: "Fee MiscCosts PaymentCost InvoiceDeduction",
    LineKind.RESERVE: "Balancetransfer DepositCorrection ReserveAdjustment",
    LineKind.BANK_PAYOUT: "MerchantPayout BankInstructionReturned",
}
KINDS = {word.lower(): kind.value for kind, words in _WORDS.items() for word in words.split()}
RATE_TOLERANCE = Decimal("0.0001")  # The rate is printed rounded.


def _reader(spelling: Spelling, _account: str) -> Callable[..., Line]:
    amount_of = spelling.amount
    look_alikes: Counter[str] = Counter()

    def signed(debit_cell: str, credit_cell: str, currency: str) -> tuple[int, bool]:
        debit = amount_of(debit_cell, currency) if debit_cell else 0
        credit = amount_of(credit_cell, currency) if credit_cell else 0
        return credit - debit, not (debit and credit)

    def read(cells: list[str]) -> Line:
        created, gross_debit, gross_credit, net_debit, net_credit = cells[:5]
        word, paid_in, settled_in, rate, payment, reference, payment_key, our_key, account, number = cells[9:]
        currency = net_currency = currency_of(settled_in)
        if not (net_debit or net_credit):
            raise BadReport("the net amount is missing")
        net, adds_up = signed(net_debit, net_credit, currency)
        fee = sum([amount_of(cell, currency) for cell in cells[5:9] if cell])
        amount, kind = net + fee, KINDS.get(word.lower(), "unknown")
        if gross_debit or gross_credit:
            currency = currency_of(paid_in)
            amount, one_sided = signed(gross_debit, gross_credit, currency)
            if currency == net_currency:
                adds_up &= one_sided and amount == net + fee
            else:
                adds_up &= one_sided and converts(amount, currency, rate, net + fee, net_currency)
        elif kind.startswith(("capture", "refund", "chargeback")):
            adds_up = False
        payment, reference, number = name_of(payment), name_of(reference), name_of(number)
        # No column names a row, so its key is made of those that a later report would not change.
        batch = f"{account} {number}"
        key = f"{payment} {reference} {word.lower()} {batch}"
        if not payment:
            key += f" {currency}"
        if kind in ("fee", "reserve") and not payment:  # Two of these can be alike in all, and both be real.
            key += f" {net}"
            look_alikes[key] += 1
            key += f" {look_alikes[key]}"
        our_key = payment_key if our_key in ("", "<auto>") else our_key
        day = spelling.day(created)
        return Line(
            key, word, kind, day, batch, payment, reference, our_key, amount, currency, fee, net, net_currency, adds_up
        )

    def converts(amount: int, currency: str, rate: str, gross: int, net_currency: str) -> bool:
        if not rate:
            return True
        try:
            expected = to_major(amount, currency) * Decimal(rate.replace(",", "."))
            allowed = to_major(1, net_currency) + abs(expected) * RATE_TOLERANCE
            return abs(expected - to_major(gross, net_currency)) <= allowed
        except ArithmeticError:
            raise BadReport(f"{quoted(rate)} is not an exchange rate") from None

    return read


_FEES = ("Commission (NC)", "Markup (NC)", "Scheme Fees (NC)", "Interchange (NC)")
_OURS = ("Merchant Reference", "Modification Merchant Reference")
SETTLEMENT_DETAILS = Layout(
    provider="adyen",
    title="Adyen's settlement details report",
    day="Creation Date",
    amounts=("Gross Debit (GC)", "Gross Credit (GC)", "Net Debit (NC)", "Net Credit (NC)", *_FEES),
    texts=(
        *("Type", "Gross Currency", "Net Currency", "Exchange Rate", "Psp Reference", "Modification Reference"),
        *(*_OURS, "Merchant Account", "Batch Number"),
    ),
    optional=frozenset({"Exchange Rate", *_FEES, *_OURS}),
    reader=_reader,
    scope=Scope.PAYMENTS,
)


def download_ready(folder_url: str, api_key: str, *, first_batch: int) -> Iterator[tuple[int, str, Iterator[bytes]]]:
    """Batches are numbered without gaps, so the first that is not there is the one still open."""
    for batch in count(first_batch):
        name = f"settlement_detail_report_batch_{batch}.csv"
        try:
            chunks = download(f"{folder_url}/{name}", {"X-API-Key": api_key})
        except NoSuchReport:
            return
        yield batch, name, chunks
