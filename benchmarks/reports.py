"""Times the reports on one year of entries and on ten. Run it with `./dev test benchmarks/reports.py -s`."""

import time

from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.rebuild import rebuild_rollups
from tests.conftest import database, quiet_world, site_url  # noqa: F401

POSTINGS_A_YEAR = 50_000
ROUNDS = 15
REPORTS = [
    "trial-balance",
    "trial-balance?as_of=2026-11-17T09:30:00Z",
    "account-statement?account=clearing&currency=EUR&from=2026-11-17",
    "merchant-statement?merchant=shop&currency=EUR&from=2026-11-17",
    "merchant-balances?from=2026-11-01&to=2026-11-30",
    "wallet-liability?from=2026-11-01&to=2026-11-30",
    "provider-fees?from=2026-11-01&to=2026-11-30",
]


def add_years(first, last):
    """Captures for 20 merchants, fees and spends, spread evenly. The years count back from 2027."""
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO ledger_entry (posting, subledger, cause, kind, account, party, currency, amount, posted_at)
               SELECT n, n, md5(n::text)::uuid, kind, account, party, currency, amount,
                   '2027-01-01Z'::timestamptz - n * interval '365 days' / %(size)s
               FROM generate_series(%(last)s * %(size)s, (%(first)s - 1) * %(size)s + 1, -1) AS n, LATERAL (VALUES
                   (0, 'capture', 'clearing', 'stripe', 'EUR', -900),
                   (0, 'capture', 'pending', 'shop' || coalesce(nullif(n %% 20, 0)::text, ''), 'EUR', 900),
                   (1, 'report_settled', 'provider_fees', 'stripe', 'EUR', -25),
                   (1, 'report_settled', 'provider_balance', 'stripe', 'EUR', 25),
                   (2, 'spend', 'paid', '', 'credits', -5),
                   (2, 'spend', 'spent', '', 'credits', 5)
               ) AS leg (turn, kind, account, party, currency, amount) WHERE turn = n %% 3""",
            {"first": first, "last": last, "size": POSTINGS_A_YEAR},
        )
        rebuild_rollups()
        cursor.execute("ANALYZE")


def cost(world, path):
    """The best time, and the database pages that it reads, which a busy machine does not change."""
    times = []
    for _ in range(ROUNDS):
        with CaptureQueriesContext(connection) as queries:
            started = time.perf_counter()
            assert world.get(f"reports/{path}")["results"]
            times.append(time.perf_counter() - started)
    pages = 0
    with connection.cursor() as cursor:
        for sql in [query["sql"] for query in queries if "ledger_" in query["sql"]]:
            cursor.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}")
            plan = cursor.fetchone()[0][0]["Plan"]
            pages += plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
    return f"{1000 * min(times):6.1f} ms {pages:5} pages"


def test_reports_on_ten_times_the_history(quiet_world):  # noqa: F811
    add_years(1, 1)
    small = {path: cost(quiet_world, path) for path in REPORTS}
    add_years(2, 10)
    for path in REPORTS:
        print(f"\n{small[path]} {cost(quiet_world, path)}  {path}", end="")
