"""The books for other systems: a closed month in summary, and any span entry by entry in Beancount's format."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from itertools import groupby, pairwise
from typing import Annotated

from django.db import transaction
from django.http import StreamingHttpResponse
from msgspec import Meta

from core.downloads import ROWS_READ_TOGETHER, download, with_pauses
from core.exports import Amount, csv_text
from core.fields import Body
from core.money import CREDITS, to_major
from core.refusals import Refused
from ledger import calendar
from ledger.chart import Code
from ledger.models import AccountCode, Entry, JournalBatch, Period
from ledger.refusals import LedgerRefusal
from ledger.reporting import Between, Month
from ledger.selectors import books_snapshot, changes, totals

SUMMARY_HEADER = ["batch", "date", "account_code", "account", "currency", "debit", "credit"]
ROOTS = {
    "Assets": [
        Code.AUTHORIZED,
        Code.CLEARING,
        Code.DEBT,
        Code.OWED,
        Code.CREDIT_SALES,
        Code.PROVIDER_BALANCE,
        Code.IN_TRANSIT,
        Code.BANK,
    ],
    "Liabilities": [
        *(Code.REFUNDS_DUE, Code.PAYOUTS_DUE, Code.HELD, Code.PENDING, Code.AVAILABLE),
        *(Code.PAID, Code.FREE, Code.PARKED, Code.DEFERRED_REVENUE),
    ],
    "Income": [Code.PLATFORM_FEES, Code.CREDIT_REVENUE, Code.SPENT, Code.EXPIRED],
    "Expenses": [Code.PROVIDER_FEES, Code.WRITE_OFFS, Code.GRANTED],
    "Equity": [Code.SOLD, Code.TAKEN_BACK, Code.CONVERSION, Code.OTHER_APPLICATIONS, Code.ADJUSTMENTS, Code.TRANSIT],
}
NAMES = {code.value: f"{root}:{code.title().replace('_', '')}" for root, codes in ROOTS.items() for code in codes}
OPENED = date(1999, 12, 31)  # The day before the earliest that a query can name.


class ClosedMonth(Body):
    month: Annotated[Month, Meta(min_length=1)]


def summary_download(query: ClosedMonth) -> StreamingHttpResponse:
    def text() -> Iterator[str]:
        yield summary(date.fromisoformat(f"{query.month}-01")).text

    return download(f"journal-{query.month}.csv", text(), "text/csv")


def beancount_download(query: Between) -> StreamingHttpResponse:
    return download("journal.beancount", beancount(query))


@transaction.atomic
def summary(month: date) -> JournalBatch:
    """Made once and then kept, so that no later change of the codes can alter a batch that went out."""
    period = Period.objects.select_for_update().filter(month=month).first()  # So that nobody reopens it meanwhile.
    if not period:
        raise Refused(LedgerRefusal.PERIOD_OPEN)
    return JournalBatch.objects.get_or_create(period=period, defaults={"text": partial(_summary_text, period)})[0]  # type: ignore[misc]


def account_codes() -> dict[str, str]:
    """Our own names serve until finance sets codes, and are never mixed with those."""
    return dict(AccountCode.objects.values_list("account", "code")) or NAMES


def _summary_text(period: Period) -> str:
    """Each day's net movement of each account. Game credits are not money, and are left out."""
    days = [period.month.replace(day=number) for number in range(1, calendar.last_day(period.month).day + 1)]
    edges = [period.starts_at, *map(calendar.start_of, days[1:]), period.ends_at]
    moved = [
        (day, account, currency, amount)
        for day, (since, before) in zip(days, pairwise(edges), strict=True)
        for (currency, account), amount in sorted(changes("currency", "account", since=since, before=before).items())
        if amount and currency != CREDITS
    ]
    codes = account_codes()
    if unmapped := sorted({account for _, account, _, _ in moved if account not in codes}):
        raise Refused(LedgerRefusal.ACCOUNT_UNMAPPED, f"These accounts have no code yet: {', '.join(unmapped)}.")
    batch = f"quittance-{period.month:%Y-%m}"
    rows = (
        [batch, day, codes[account], account, currency, *(Amount(max(side, 0), currency) for side in (-net, net))]
        for day, account, currency, net in moved
    )
    return "".join(csv_text(SUMMARY_HEADER, rows))


def beancount(query: Between) -> Iterator[str]:
    """Ends by asserting the trial balance, so that `bean-check` proves the entries against the roll-ups."""
    last_day = calendar.day_of(query.since) if query.since else OPENED
    with books_snapshot():
        yield 'option "title" "Quittance"\n\n'
        yield "".join(f"{OPENED} open {name}\n" for name in NAMES.values())
        if query.since:
            opening = totals("account", "currency", before=query.since, **query.in_currency)
            yield f'\n{last_day} * "Opening balances"\n'
            yield "".join(f"  {NAMES[key[0]]}  {_units(net, key[1])}\n" for key, net in sorted(opening.items()) if net)
        entries = Entry.objects.filter(**query.covering("posted_at"), **query.in_currency).exclude(account=Code.TRANSIT)
        legs = entries.order_by("posted_at", "posting", "id").values_list(
            "posted_at", "posting", "kind", "cause", "account", "party", "amount", "currency"
        )
        postings = groupby(with_pauses(legs.iterator(ROWS_READ_TOGETHER)), lambda leg: leg[:4])
        for (posted_at, posting, kind, cause), own_legs in postings:
            last_day = calendar.day_of(posted_at)
            head = f'\n{last_day} * {_quoted(kind)}\n  posting: {posting}\n  cause: "{cause}"\n'
            yield head + "".join(_leg(*leg[4:]) for leg in own_legs)
        closing = totals("account", "currency", before=query.before, **query.in_currency)
    yield "\n"
    for (account, currency), net in sorted(closing.items()):
        if net:
            number, commodity = _units(net, currency).split()
            yield f"{last_day + timedelta(days=1)} balance {NAMES[account]}  {number} ~ 0 {commodity}\n"


def _leg(account: str, party: str, amount: int, currency: str) -> str:
    return f"  {NAMES[account]}  {_units(amount, currency)}\n" + (f"    party: {_quoted(party)}\n" if party else "")


def _units(amount: int, currency: str) -> str:
    """In Beancount it is the debit that is positive."""
    return f"{to_major(-amount, currency)} {currency.upper()}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
