"""Makes the stored balances and the roll-ups equal the entries again, while postings go on."""

from django.db import connection, transaction

from core.db.transaction import locking
from core.models import Subledger
from ledger.chart import GUARDED
from ledger.models import Balance, Rollup

BALANCES_AND_ENTRIES = """
    SELECT subledger, account, currency, coalesce(balance, 0) AS balance, coalesce(entries, 0) AS entries
    FROM ledger_balance FULL JOIN (
        SELECT subledger, account, currency, sum(amount) AS entries FROM ledger_entry
        WHERE account = ANY (%s) GROUP BY 1, 2, 3
    ) AS summed USING (subledger, account, currency)"""

ROLLUP_DRIFT = """
    SELECT span, starts_at, account, party, currency, kind, sum(amount) AS excess FROM (
        SELECT span, starts_at, account, party, currency, kind, amount FROM ledger_rollup
        UNION ALL
        SELECT span, date_trunc(span, starts_at, 'UTC'), account, party, currency, kind, amount
        FROM unnest(%s::text[]) AS span, (
            SELECT starts_at, account, party, currency, kind, amount FROM ledger_unrolled
            UNION ALL
            SELECT date_trunc('hour', posted_at, 'UTC'), account, party, currency, kind, -sum(amount)
            FROM ledger_entry GROUP BY 1, 2, 3, 4, 5
        ) AS hourly
    ) AS both_sides GROUP BY 1, 2, 3, 4, 5, 6 HAVING sum(amount) <> 0"""


def rebuild_balances() -> int:
    """Finds the wrong ones with no lock, and then recounts each subledger under its own. Returns how many changed."""
    wrong = f"SELECT * FROM ({BALANCES_AND_ENTRIES}) AS sums WHERE balance <> entries"
    count = 0
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT DISTINCT subledger FROM ({wrong}) AS wrong", [list(GUARDED)])
        for (subledger,) in cursor.fetchall():
            with locking(Subledger(subledger, "")):
                cursor.execute(f"{wrong} AND subledger = %s", [list(GUARDED), subledger])
                for _, account, currency, _, entries in cursor.fetchall():
                    Balance.objects.update_or_create(
                        subledger=subledger, account=account, currency=currency, defaults={"balance": entries}
                    )
                    count += 1
    return count


@transaction.atomic
def rebuild_rollups() -> int:
    """No posting or roll-up changes the drift, so it can be measured in one snapshot and taken off later."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('rebuild'))")  # Two would each take it off.
        cursor.execute(f"CREATE TEMPORARY TABLE drift ON COMMIT DROP AS {ROLLUP_DRIFT}", [Rollup.Span.values])
        cursor.execute("LOCK ledger_rollup IN SHARE ROW EXCLUSIVE MODE")
        cursor.execute(
            """INSERT INTO ledger_rollup (span, starts_at, account, party, currency, kind, amount)
               SELECT span, starts_at, account, party, currency, kind, -excess FROM drift
               ON CONFLICT (span, party, starts_at, account, currency, kind)
               DO UPDATE SET amount = ledger_rollup.amount + excluded.amount"""
        )
        return cursor.rowcount
