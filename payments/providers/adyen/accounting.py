"""Adyen's balance platform accounting report, of which there is one for each day. It holds the merchants' payouts."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from urllib.parse import quote

from core.ids import parse_id
from payments.providers.reports.downloads import NoSuchReport, download
from payments.providers.reports.lines import BadReport, Layout, Line, LineKind, Scope
from payments.providers.reports.spelling import Spelling, currency_of, name_of, quoted

REPORT_TYPE = "balanceplatform_accounting_report"
FEES = {"fee", "misccost", "paymentcost", "invoicededuction"}
RESERVES = {"depositcorrection", "reserveadjustment"}
_BALANCE_ACCOUNT = re.compile("BA[0-9][0-9A-Z]*")
READY_WITHIN = timedelta(days=2)  # From the start of its day. It usually comes two hours after the end.


def _reader(spelling: Spelling, our_account: str) -> Callable[..., Line | None]:
    if not our_account:
        raise BadReport("Set ADYEN_BALANCE_ACCOUNT, since this report holds the merchants' balance accounts too.")

    def read(cells: list[str]) -> Line | None:
        booked, balance, account, transfer, transaction, category, word, status, currency, our_key = cells
        if account.upper() != our_account.upper():
            if not _BALANCE_ACCOUNT.match(account.upper()):
                raise BadReport(f"{quoted(account)} is not a balance account")
            return None
        category, status = category.lower(), status.lower()
        if category == "platformpayment":  # The settlement report has brought this money, with its fees.
            return None
        currency = currency_of(currency)
        # A transfer has a row for each status, and only some of them change the balance.
        amount = spelling.amount(balance, currency) if balance or transaction else 0
        if not amount:
            return None
        if not (transfer := name_of(transfer)):
            raise BadReport("the transfer's ID is missing")
        key, our_key = f"{transfer} {status} {name_of(transaction)}", our_key.lower()
        kind = _kind(category, word.lower(), amount, is_keyed=bool(parse_id(our_key)))
        day = spelling.day(booked)
        return Line(key, word, kind.value, day, "", "", transfer, our_key, amount, currency, 0, amount, currency, True)

    return read


def _kind(category: str, word: str, amount: int, *, is_keyed: bool) -> LineKind:
    if word == "internaltransfer" or (word == "banktransfer" and is_keyed):
        return LineKind.PAYOUT if amount < 0 else LineKind.PAYOUT_FAILED
    if category in ("bank", "topup"):  # A sweep to our own bank, or money from it.
        return LineKind.BANK_PAYOUT if word not in FEES else LineKind.FEE
    return LineKind.FEE if word in FEES else LineKind.RESERVE if word in RESERVES else LineKind.UNKNOWN


ACCOUNTING = Layout(
    provider="adyen",
    title="Adyen's balance platform accounting report",
    day="Booking Date",
    amounts=("Balance (PC)",),
    texts=(
        *("BalanceAccount|Balance Account", "Transfer Id", "Transaction Id"),
        *("Category", "Type", "Status", "Payment Currency", "Reference"),
    ),
    optional=frozenset(),
    reader=_reader,
    scope=Scope.PAYOUTS,
)


def name_for(day: date) -> str:
    return f"{REPORT_TYPE}_{day:%Y_%m_%d}.csv"


def download_named(folder_url: str, api_key: str, name: str) -> Iterator[bytes]:
    return download(f"{folder_url}/{quote(name, safe='')}", {"X-API-Key": api_key})


def download_days(
    folder_url: str, api_key: str, *, first: date, today: date
) -> Iterator[tuple[date, Iterator[bytes] | None]]:
    """Each day whose report is there, or will not come. This makes up for a webhook that was lost."""
    for day in (first + timedelta(days=number) for number in range((today - first).days)):
        try:
            chunks = download_named(folder_url, api_key, name_for(day))
        except NoSuchReport:
            if today < day + READY_WITHIN:
                return
            chunks = None
        yield day, chunks
