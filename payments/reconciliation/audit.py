from collections import Counter
from collections.abc import Iterator

from django.db.models import Sum

from core.invariants import invariant, offenders
from ledger.chart import Code
from ledger.models import Entry
from payments.models.merchants import ProviderName
from payments.reconciliation import postings
from payments.reconciliation.outstanding import open_items

OUR_KINDS = [postings.SETTLED, postings.RESOLVED, postings.ARRIVED]


@invariant("The clearing account's open items add up to its balance")
def open_items_explain_clearing() -> Iterator[str]:
    for provider in ProviderName.values:
        clearing = Entry.objects.filter(account=Code.CLEARING, party=provider)
        unexplained = Counter(dict(clearing.values_list("currency").annotate(Sum("amount"))))
        unexplained.subtract(dict(open_items(provider).values_list("currency").annotate(Sum("amount"))))
        yield from (f"{provider} {currency}, difference {amount}" for currency, amount in unexplained.items() if amount)


@invariant("Each provider's balance, its fees and the money in transit are those of its booked report rows")
def rows_match_ledger() -> list[str]:
    return offenders(
        """SELECT subledger, account, currency, sum(amount) AS difference FROM (
               SELECT subledger, account, currency, amount FROM ledger_entry
               WHERE kind = ANY (%s) AND account IN ('provider_balance', 'provider_fees', 'in_transit')
               UNION ALL
               SELECT subledger, account, net_currency, leg.amount FROM reconciliation_row, LATERAL (VALUES
                   ('provider_balance', CASE WHEN kind = 'reserve' AND problem = '' THEN -fee ELSE net END),
                   ('provider_fees', CASE WHEN fee_passed_on THEN 0 WHEN kind = 'fee' AND problem = '' THEN -net
                                          WHEN cause IS NULL AND problem = '' AND kind NOT IN ('reserve', 'bank_payout')
                                          THEN 0
                                          ELSE fee END)
               ) AS leg (account, amount) WHERE booked
               UNION ALL
               SELECT subledger, 'in_transit', currency, amount - coalesce(arrived, 0) FROM reconciliation_bankpayout
               UNION ALL
               SELECT subledger, CASE kind WHEN 'payout_differs' THEN 'provider_balance' ELSE 'in_transit' END,
                   currency, amount
               FROM reconciliation_break WHERE payout_id IS NOT NULL AND status IN ('adjusted', 'written_off')
           ) AS both_sides GROUP BY 1, 2, 3 HAVING sum(amount) <> 0""",
        OUR_KINDS,
    )


@invariant("Every report row is booked or has a break")
def no_row_is_dropped() -> list[str]:
    return offenders(
        """SELECT id AS report_row, key FROM reconciliation_row r WHERE NOT booked AND NOT EXISTS (
               SELECT FROM reconciliation_break b WHERE (b.subledger, b.row_id) = (r.subledger, r.id)
           )"""
    )
