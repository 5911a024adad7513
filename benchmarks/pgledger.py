"""pgledger's transfers from wallets to revenue. It has no HTTP, idempotency, lots or events."""

import random

import psycopg

from benchmarks.load import in_sql

REVENUE_ACCOUNTS = 64
_TRANSFERS = """SELECT id FROM pgledger_create_transfers(
    ARRAY(SELECT (source, target, 1)::transfer_request FROM unnest(%s::text[], %s::text[]) AS t (source, target))
)"""


class Pgledger:
    def __init__(self, url: str, wallets: int) -> None:
        self.url = url
        with psycopg.connect(url, autocommit=True) as connection:
            accounts = "SELECT id FROM pgledger_accounts LIMIT %s"
            missing = wallets + REVENUE_ACCOUNTS - connection.execute(accounts, [wallets + REVENUE_ACCOUNTS]).rowcount
            connection.execute("SELECT pgledger_create_account(n::text, 'X') FROM generate_series(1, %s) n", [missing])
            connection.execute("VACUUM ANALYZE")
            ids = [account for (account,) in connection.execute(accounts, [wallets + REVENUE_ACCOUNTS])]
        self.revenue, self.wallets = ids[:REVENUE_ACCOUNTS], ids[REVENUE_ACCOUNTS:]

    def singles(self, count: int, connections: int, revenue_accounts: int) -> float:
        revenue = self.revenue[:revenue_accounts]
        calls: list[list[object]] = [[random.choice(self.wallets), random.choice(revenue)] for _ in range(count)]
        return in_sql(self.url, "SELECT id FROM pgledger_create_transfer(%s, %s, 1)", calls, connections)

    def batches(self, count: int, connections: int) -> float:
        """One revenue account a batch, so that batches seldom wait for each other."""
        calls: list[list[object]] = [
            [random.sample(self.wallets, 100), [random.choice(self.revenue)] * 100] for _ in range(count)
        ]
        return 100 * in_sql(self.url, _TRANSFERS, calls, connections)
