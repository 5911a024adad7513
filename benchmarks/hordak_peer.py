"""django-hordak's transfers, in processes of their own. It has no HTTP, idempotency, lots or balance check."""

import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import django
import environ
from django.conf import settings
from django.core.management import call_command

PROCESSES = 4


class Hordak:
    def __init__(self, url: str, wallets: int) -> None:
        self.pool = ProcessPoolExecutor(PROCESSES, get_context("spawn"), _configure, (url,))
        self.wallets = wallets
        self.pool.submit(_open_accounts, wallets + 1).result()

    def singles(self, seconds: float) -> float:
        return sum(self.pool.map(_transfer, [seconds] * PROCESSES, [self.wallets] * PROCESSES))


def _configure(url: str) -> None:
    settings.configure(
        DATABASES={"default": environ.Env.db_url_config(url)},
        INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "mptt", "hordak"],
    )
    django.setup()


def _open_accounts(count: int) -> None:
    from django.db import connection
    from hordak.models import Account

    call_command("migrate", verbosity=0)
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE hordak_account DISABLE TRIGGER USER")  # They rebuild the tree for each row.
        Account.objects.bulk_create(
            (
                Account(id=n, name=str(n), type="LI", currencies=["EUR"], lft=1, rght=2, tree_id=n, level=0)
                for n in range(Account.objects.count() + 1, count + 1)
            ),
            batch_size=5000,
        )
        cursor.execute("ALTER TABLE hordak_account ENABLE TRIGGER USER; ANALYZE")


def _transfer(seconds: float, wallets: int) -> float:
    from hordak.models import Account
    from moneyed import Money

    count, started = 0, time.perf_counter()
    while time.perf_counter() < started + seconds:
        Account(id=random.randint(2, wallets + 1)).transfer_to(Account(id=1), Money(1, "EUR"))
        count += 1
    return count / (time.perf_counter() - started)
