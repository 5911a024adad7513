from collections.abc import Iterable
from itertools import groupby
from typing import Annotated, Any

from msgspec import Meta

from core.fields import Text
from core.models import Subledger
from core.refusals import Invalid
from ledger.chart import Code
from ledger.models import Entry
from ledger.reporting import AsOf, Between, CurrencyOrCredits, Money, ReportRow, link, report
from ledger.selectors import totals
from ledger.statements import EntryRow, Lines, statement

Accounts = Annotated[Text, Meta(description="One account of the chart, or several with commas between.")]
Kinds = Annotated[Text, Meta(description="One kind of posting, or several with commas between.")]
Party = Annotated[Text, Meta(description="A merchant's ID or a provider's name.")]


class TrialBalanceRow(ReportRow):
    currency: str
    account: str
    name: str
    debit: Money
    credit: Money


@report
def trial_balance(query: AsOf) -> Iterable[TrialBalanceRow]:
    """Every account's balance at any time. Each currency ends in a row whose account is `total`."""
    sums = totals("currency", "account", before=query.before, **query.in_currency)
    for currency, keys in groupby(sorted(key for key in sums if sums[key]), lambda key: key[0]):
        rows = []
        for _, account in keys:
            balance = sums[currency, account]
            entries = link("account-statement", account=account, currency=currency, to=query.as_of)
            links = {"credit" if balance > 0 else "debit": entries}
            rows.append(
                TrialBalanceRow(currency, account, Code(account).label, max(-balance, 0), max(balance, 0), links=links)
            )
        yield from rows
        yield TrialBalanceRow(currency, "total", "", sum(row.debit for row in rows), sum(row.credit for row in rows))


class Selection(Between, kw_only=True):
    account: Accounts = ""
    party: Party = ""
    kind: Kinds = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.account and not set(self.account.split(",")) <= set(Code.values):
            raise Invalid("account", f"Expected some of {', '.join(Code.values)}")

    @property
    def where(self) -> dict[str, Any]:
        lists = {"account__in": self.account, "kind__in": self.kind}
        party = {"party": self.party} if self.party else {}
        return party | {lookup: text.split(",") for lookup, text in lists.items() if text}


class OneAccount(Selection, kw_only=True):
    account: Annotated[Accounts, Meta(min_length=1)]
    currency: Annotated[CurrencyOrCredits, Meta(min_length=1)]


@report
def account_statement(query: OneAccount) -> Iterable[EntryRow]:
    """An account's entries with its running balance. A credit is positive and a debit negative."""
    return statement(query, **query.where)


class AnyEntries(Selection, kw_only=True):
    owner: Annotated[Text, Meta(description="A subledger, such as `booking:b1` or `player:p1`.")] = ""


@report
def entries(query: AnyEntries) -> Iterable[EntryRow]:
    """The ledger itself, oldest first. A credit is positive and a debit negative."""
    found = Entry.objects.filter(**query.where, **query.in_currency, **query.covering("posted_at"))
    if query.owner:
        kind, _, name = query.owner.partition(":")
        found = found.filter(subledger=Subledger.named(kind, name).id)
    return Lines(found)
