import pgtrigger

from core.invariants import invariant, offenders
from ledger.chart import DEBTS, GUARDED, Code


@invariant("Every posting sums to zero in each currency")
def postings_balance() -> list[str]:
    return offenders(
        """SELECT subledger, posting, currency, sum(amount) FROM ledger_entry
           GROUP BY 1, 2, 3 HAVING sum(amount) <> 0"""
    )


@invariant("What leaves one subledger arrives in another")
def transit_is_empty() -> list[str]:
    return offenders(
        """SELECT posting, currency, sum(amount) FROM ledger_entry WHERE account = %s
           GROUP BY 1, 2 HAVING sum(amount) <> 0""",
        Code.TRANSIT,
    )


@invariant("The database refuses unbalanced postings, and any change to entries and histories")
def triggers_are_enabled() -> list[str]:
    return [
        f"{trigger.name} on {model._meta.db_table} is missing, altered or switched off"
        for model, trigger in pgtrigger.registered()
        if trigger.get_installation_status(model) != (pgtrigger.core.INSTALLED, True)
    ]


@invariant("A guarded account never crosses zero, and its balance is the sum of its entries")
def balances_match_entries() -> list[str]:
    return offenders(
        """SELECT name AS subledger, account, currency, balance, entries
           FROM ledger_balance FULL JOIN (
               SELECT subledger, account, currency, sum(amount) AS entries FROM ledger_entry
               WHERE account = ANY (%s) GROUP BY 1, 2, 3
           ) AS summed USING (subledger, account, currency)
           LEFT JOIN core_subledger ON core_subledger.id = subledger
           WHERE coalesce(balance, 0) <> coalesce(entries, 0)
              OR CASE WHEN account = ANY (%s) THEN balance > 0 ELSE balance < 0 END""",
        list(GUARDED),
        list(DEBTS),
    )


@invariant("The roll-ups equal the entries")
def rollups_match_entries() -> list[str]:
    return offenders(
        """SELECT span, starts_at, account, party, currency, kind, sum(amount) AS difference FROM (
               SELECT span, starts_at, account, party, currency, kind, amount FROM ledger_rollup
               UNION ALL
               SELECT span, date_trunc(span, starts_at, 'UTC'), account, party, currency, kind, amount
               FROM unnest(ARRAY['month', 'day', 'hour']) AS span, (
                   SELECT starts_at, account, party, currency, kind, amount FROM ledger_unrolled
                   UNION ALL
                   SELECT date_trunc('hour', posted_at, 'UTC'), account, party, currency, kind, -sum(amount)
                   FROM ledger_entry GROUP BY 1, 2, 3, 4, 5
               ) AS hourly
           ) AS both_sides GROUP BY 1, 2, 3, 4, 5, 6 HAVING sum(amount) <> 0"""
    )
