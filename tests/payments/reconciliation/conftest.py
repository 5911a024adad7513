import csv
import io
import json
from collections import Counter

import pytest
import requests
from django.conf import settings
from django.core.management import call_command

from ledger.selectors import totals
from payments.models import Merchant
from payments.reconciliation.models import Break

AMOUNT_COLUMNS = ("gross", "net", "customer_facing_amount", "Gross Credit (GC)", "Net Credit (NC)")
REFERENCE_COLUMNS = (
    "balance_transaction_id",
    "source_id",
    "payment_intent_id",
    "Psp Reference",
    "Modification Reference",
)
CURRENCY_COLUMNS = ("currency", "customer_facing_currency", "Gross Currency", "Net Currency")


class Finance:
    """Reports as a person in finance handles them: downloaded, perhaps edited, and imported."""

    def __init__(self, world, folder):
        self.world, self.path = world, folder / "report.csv"

    def pay_out(self, amount):
        Merchant.objects.update(payout_provider=self.world.provider)
        assert self.world.post("payouts", {"merchant": "shop", "amount": amount, "currency": "EUR"}).http == 201

    def download(self, name=""):
        text = requests.get(f"{settings.SIMULATOR_URL}/_sim/reports/{name or self.world.provider}", timeout=60).text
        return list(csv.DictReader(io.StringIO(text)))

    def save(self, rows):
        with self.path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return self.path

    def reconcile(self, rows=None):
        return self.reconcile_file(self.save(rows or self.download()))

    def reconcile_file(self, path, *options):
        output = io.StringIO()
        call_command("reconcile", path, "--json", *options, stdout=output)
        return json.loads(output.getvalue())

    def counts(self, rows=None):
        result = self.reconcile(rows)
        return result["rows"], result["matched"], result["breaks"]

    def open_breaks(self):
        return sorted(Break.objects.filter(status="open").values_list("kind", "amount"))

    def books(self, currency="EUR"):
        """What the provider's accounts and the bank hold, as debits."""
        accounts = "clearing provider_balance provider_fees in_transit conversion bank write_offs adjustments"
        sums = totals("account", currency=currency, account__in=accounts.split())
        return Counter({account: -amount for (account,), amount in sums.items() if amount})


def edited(row, columns, change):
    return row | {column: change(row[column]) for column in columns if row.get(column)}


def one_more(row):
    return edited(row, AMOUNT_COLUMNS, lambda cell: f"{int(cell[:-3]) + 1}{cell[-3:]}")


def foreign(row):
    return edited(row, REFERENCE_COLUMNS, lambda cell: f"{cell}X")


def in_dollars(row):
    return edited(row, CURRENCY_COLUMNS, lambda cell: "USD")


@pytest.fixture
def finance(world, tmp_path):
    world.idle_jobs = ()
    return Finance(world, tmp_path)
