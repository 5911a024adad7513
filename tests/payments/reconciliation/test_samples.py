"""Providers' own exports, as other projects have published them. Their licences keep them out of this one."""

import pytest
from django.conf import settings
from django.core.management import CommandError
from django.db.models import Sum

from payments.reconciliation.models import Row

SAMPLES = settings.BASE_DIR.parent / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="The sample reports are not here.")


@pytest.mark.parametrize(
    ("name", "rows", "totals", "fees", "wrong_lines"),
    [
        ("adyen/batch_380_balanced", 228, {"USD": 5_530_807}, 38_963, []),
        ("adyen/batch_1128_multi_currency", 15, {"USD": 5975, "CAD": 954}, 1225 + 46, [2, 3, 12]),
        ("adyen/batch_1136_fees_exceed_gross", 1, {"USD": -3}, 14, []),
        ("adyen/batch_3_chargeback", 3, {"USD": -480}, 200, []),
        ("stripe/payout_reconciliation_itemized", 7, {"USD": 4945 - 2305}, 95, [8]),
    ],
)
def test_a_sample_imports_with_its_known_figures(finance, name, rows, totals, fees, wrong_lines):
    result = finance.reconcile_file(SAMPLES / f"{name}.csv")
    assert (result["rows"], result["totals"], Row.objects.aggregate(sum=Sum("fee"))["sum"]) == (rows, totals, fees)
    assert sorted(Row.objects.filter(problem="does_not_add_up").values_list("line", flat=True)) == wrong_lines
    assert ("payout_differs" in dict(finance.open_breaks())) == ("batch_3_" in name)
    assert finance.reconcile_file(SAMPLES / f"{name}.csv") == result


def test_scrambled_currencies_are_refused_by_name_and_import_once_they_read_eur(finance):
    for name, code, quote, rows, net in [
        ("balance_change_itemized", "tes", '"', 12, 69_119),
        ("balance_history_decimal_comma", "por", ",", 18, 9382 + 29_106),
    ]:
        sample = SAMPLES / "stripe" / f"{name}.csv"
        with pytest.raises(CommandError, match=f"Line 2: '{code}' is not an ISO 4217 currency code"):
            finance.reconcile_file(sample)
        finance.path.write_text(sample.read_text().replace(f"{quote}{code}{quote}", f"{quote}EUR{quote}"))
        result = finance.reconcile_file(finance.path)
        assert (result["rows"], result["totals"]) == (rows, {"EUR": net})
    assert Row.objects.count() == 12 + 18 - 4
    assert {kind for kind, _ in finance.open_breaks()} == {"theirs_only"}
