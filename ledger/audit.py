import pgtrigger

from core.invariants import invariant, offenders
from ledger.chart import DEBTS, GUARDED, Code
from ledger.close import balances_at
from ledger.models import Period, Rollup
from ledger.rebuild import BALANCES_AND_ENTRIES, ROLLUP_DRIFT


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
    return offenders(
        """SELECT 'zero_sum on ledger_entry' AS missing_or_switched_off
           WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgname = 'zero_sum' AND tgenabled = 'O')"""
    ) + [
        f"{trigger.name} on {model._meta.db_table} is missing, altered or switched off"
        for model, trigger in pgtrigger.registered()
        if trigger.get_installation_status(model) != (pgtrigger.core.INSTALLED, True)
    ]


@invariant("A guarded account never crosses zero, and its balance is the sum of its entries")
def balances_match_entries() -> list[str]:
    return offenders(
        f"""SELECT name AS subledger, account, currency, balance, entries
            FROM ({BALANCES_AND_ENTRIES}) AS sums LEFT JOIN core_subledger ON core_subledger.id = subledger
            WHERE balance <> entries OR CASE WHEN account = ANY (%s) THEN balance > 0 ELSE balance < 0 END""",
        list(GUARDED),
        list(DEBTS),
    )


@invariant("The roll-ups equal the entries")
def rollups_match_entries() -> list[str]:
    return offenders(ROLLUP_DRIFT, Rollup.Span.values)


@invariant("A closed month's balances are what they were when it closed")
def closed_months_stay_put() -> list[str]:
    return [str(period) for period in Period.objects.all() if balances_at(period.ends_at) != period.balances]
