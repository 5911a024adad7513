"""Real webhooks and reports, damaged at random: each is read, or refused with a reason, and never crashes."""

import csv
import io
import json

import pytest
import requests
from django.conf import settings as django
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from payments.models import ProviderEvent
from payments.providers.reports.lines import BadReport
from payments.reconciliation.imports import import_file
from payments.webhooks import inbox
from tests.core.test_bad_input import EXAMPLES, EXTREME_DATES, EXTREME_TIMES, NEVER_VALID, with_each_value
from tests.payments.signed import deliver

fuzzed = settings(derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
ODD_JSON = st.sampled_from([*NEVER_VALID, *EXTREME_TIMES, "2027-01-04", None, True, -1, 0.5, "", "x" * 5000, [], {}])
ODD_CELLS = [
    "",
    "\0",
    '"',
    "-",
    "NaN",
    "Infinity",
    "1e999999",
    "9" * 30,
    "1.005",
    "١٢",
    "²",
    "XXX",
    "x" * 2000,
    "Total",
]


def trade(world):
    hold = world.hold(5000)
    world.on(hold, "captures", 3000), world.on(hold, "refunds", 100), world.on(hold, "cancel")
    world.dispute(world.pay(), 500), world.pay(token="tok_declined"), world.pay(token="tok_converted")
    world.post("merchants/shop/settings", {"payout_provider": world.provider})
    world.advance(days=3)
    world.post("payouts", {"merchant": "shop", "amount": 100, "currency": "EUR"})
    world.advance(minutes=1)


def test_a_damaged_webhook_is_acknowledged(world, provider, monkeypatch):
    world.audit_at_end = False  # A signed lie is booked as the provider's word.
    real, receive = [], inbox.receive
    with monkeypatch.context() as patched:
        patched.setattr(inbox, "receive", lambda *call: (real.append(json.loads(call[1])), receive(*call)))
        trade(world)
    statuses = set()

    @settings(fuzzed, max_examples=50 * EXAMPLES)
    @given(st.sampled_from(real), ODD_JSON | st.text(), st.randoms(use_true_random=True))
    def send(webhook, value, dice):
        ProviderEvent.objects.all().delete()  # Or it would pass for a repeat.
        damaged = dice.choice(list(with_each_value(webhook, value))[1:])
        response = deliver(provider, damaged)
        statuses.add(response.status_code)
        assert response.status_code < 500
        assert not ProviderEvent.objects.filter(status="failed").exists()

    send()
    assert statuses == {200}


@pytest.mark.parametrize("body", ["[" * 500_000, '{"a":' * 100_000, "9" * 500_000], ids=["lists", "objects", "digits"])
def test_a_deep_or_long_webhook_is_kept_for_a_person(quiet_world, body):
    assert [deliver(provider, body).status_code for provider in ("stripe", "adyen")] == [200, 200]
    assert ProviderEvent.objects.filter(status="unmatched").count() == 2


def test_a_damaged_report_is_imported_or_refused(world, provider, tmp_path):
    trade(world)
    whole = requests.get(f"{django.SIMULATOR_URL}/_sim/reports/{provider}", timeout=60).text
    path, results = tmp_path / "report.csv", set()

    @settings(fuzzed, max_examples=15 * EXAMPLES)
    @given(
        st.sampled_from(ODD_CELLS + EXTREME_DATES) | st.text(), st.binary(max_size=4), st.randoms(use_true_random=True)
    )
    def read(cell, noise, dice):
        rows, text = list(csv.reader(io.StringIO(whole))), io.StringIO()
        dice.choice(rows)[dice.randrange(len(rows[0]))] = cell
        csv.writer(text).writerows(rows)
        content = text.getvalue().encode()
        cut = dice.randrange(len(content))
        path.write_bytes(dice.choice([content, content, content[:cut] + noise + content[cut:], content[:cut]]))
        try:
            results.add(import_file(path, name="report.csv", source="a test").status)
        except BadReport:
            results.add("refused")

    read()
    assert results == {"imported", "refused"}
