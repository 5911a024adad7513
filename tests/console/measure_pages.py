"""Compares pages over 100,000 and 10,000,000 entries: `./dev test tests/console/measure_pages.py -s`.

It takes minutes and 3 GB of disk, so its name keeps it out of the suite.
"""

import time

from django.db import connection

from console.display import url_of
from core.models import Request
from ledger.models import Entry
from payments.models import Merchant, Operation, Payment
from schedules.models import Plan
from tests.console.cases import hard_cases
from tests.console.staff import Staff
from wallets.models import Wallet

ROUNDS = 15
RECORD = {"id": "md5(n::text)::uuid", "subledger": "-n", "created_at": "created_at - n * interval '1 second'"}
# For each table: its rows at the large size, and the columns in which a copy differs from its model.
COPIES = {
    Entry: (
        10_000_000,
        {
            "id": "-n",
            "subledger": "-(n / 50)",
            "posting": "-(n / 2)",
            "amount": "100 - 200 * (n % 2)",
            "posted_at": "posted_at - (n / 2) * interval '1 second'",
        },
    ),
    Payment: (200_000, RECORD | {"reference": "'order-' || n", "token": "'t' || n", "charge_reference": "'ch' || n"}),
    Operation: (200_000, RECORD | {"payment_id": RECORD["id"], "provider_reference": "'pi_' || n"}),
    Request: (200_000, RECORD | {"key": "'key-' || n", "reply": "NULL"}),
    Wallet: (200_000, RECORD | {"player": "'player-' || n"}),
    Plan: (1_000_000, RECORD | {"booking": "'booking-' || n", "deadline_at": "NULL", "review_at": "NULL"}),
}


def fill(cursor, schema, divisor):
    cursor.execute(f"CREATE SCHEMA {schema}")
    for model, (count, changed) in COPIES.items():
        table = model._meta.db_table
        columns = ", ".join(f"({changed.get(f.column, f'model.{f.column}')}) AS {f.column}" for f in model._meta.fields)
        cursor.execute(f"CREATE UNLOGGED TABLE {schema}.{table} (LIKE {table})")
        names = ", ".join(field.column for field in model._meta.fields)
        cursor.execute(
            f"""INSERT INTO {schema}.{table} ({names}) SELECT {columns}
                FROM (SELECT * FROM {table} ORDER BY {"id" if model is Entry else "created_at"} LIMIT 1) model,
                    generate_series({count // divisor}, 1, -1) n
                UNION ALL SELECT {names} FROM {table}"""
        )
        cursor.execute("SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename = %s", [table])
        for (index,) in cursor.fetchall():
            cursor.execute(index.replace(" ON public.", f" ON {schema}."))
        cursor.execute(f"ANALYZE {schema}.{table}")


def test_a_page_takes_little_longer_over_a_hundred_times_the_rows(world):
    staff = Staff("superuser")
    hard_cases(world, staff, "case")
    payment = Payment.objects.earliest("created_at")
    urls = ["/admin/", *map(url_of, COPIES), url_of(Merchant, "shop"), url_of(Payment, payment.pk)]
    urls += [url_of(model, model.objects.first().pk) for model in (Entry, Plan, Wallet)]
    urls += [f"{url_of(Entry)}?after={world.now:%Y-%m-%d}T02:00Z&after=0", f"{url_of(Payment)}?tab=failed"]
    urls += [f"/admin/find/?q={text}" for text in ("BOOKING-77", "ORDER-77", "KEY-77", "nothing")]
    times = {url: {"small": [], "large": []} for url in urls}
    with connection.cursor() as cursor:
        cursor.execute("SET maintenance_work_mem = '256MB'; SET statement_timeout = 0")
        fill(cursor, "small", 100)
        fill(cursor, "large", 1)
        for url in urls * ROUNDS:
            for schema, taken in times[url].items():
                cursor.execute(f"SET search_path = {schema}, public")
                started = time.perf_counter()
                assert staff.browser.get(url).status_code in (200, 302)
                taken.append(time.perf_counter() - started)
        cursor.execute("RESET ALL; DROP SCHEMA small, large CASCADE")
    for url, taken in times.items():
        small, large = min(taken["small"]), min(taken["large"])
        print(f"{small * 1000:6.1f} ms {large * 1000:6.1f} ms {large / small:5.2f}  {url}")
