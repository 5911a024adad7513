import csv
import io

import pytest

from core.exports import Amount, csv_text


def written(*cells):
    return list(csv.reader(io.StringIO("".join(csv_text(["header"], [cells])), newline="")))[1]


def test_amounts_are_numbers_in_major_units():
    amounts = Amount(-1050, "EUR"), Amount(1050, "JPY"), Amount(1050, "KWD"), Amount(-7, "credits"), Amount(0, "USD")
    assert written(*amounts, -3, None) == ["-10.50", "1050", "1.050", "-7", "0.00", "-3", ""]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1"])
def test_text_cannot_run_as_a_formula(text):
    assert written(text)[0].startswith("'")


def test_a_formula_cannot_hide_behind_another_locales_separator():
    assert written("a;=1+1", 'Hôtel "A-B", =nice') == ["a;'=1+1", 'Hôtel "A-B", =nice']
