from datetime import date

import pytest

from payments.providers.reports.files import ReportFile
from payments.providers.reports.lines import BadReport

STRIPE = "balance_transaction_id;created;currency;gross;fee;net;reporting_category"
ADYEN = (
    "Merchant Account;Batch Number;Creation Date;Type;Psp Reference;Modification Reference;Gross Currency;"
    "Gross Debit (GC);Gross Credit (GC);Exchange Rate;Net Currency;Net Debit (NC);Net Credit (NC);Commission (NC)"
)


@pytest.fixture
def read(tmp_path):
    def read(*lines, encoding="utf-8", **options):
        (tmp_path / "report.csv").write_text("\r\n".join(lines), encoding, newline="")
        return [line for _, line in ReportFile(tmp_path / "report.csv", today=date(2027, 6, 1), **options).lines()]

    return read


def charge(amount="10.00", currency="eur", day="2027-03-04 10:00:00"):
    return f"txn_1;{day};{currency};{amount};0;{amount};charge"


def settled(psp="1234567890123456", batch="1128", figures="EUR;;10;1;EUR;;9.80;0.20"):
    return f"Shop;{batch};2027-03-04 10:00:00;Settled;{psp};M1;{figures}"


@pytest.mark.parametrize(
    ("cell", "currency", "minor"),
    [
        *((cell, "eur", 123_450) for cell in ("1234.50", "1234,5", "1,234.50", "1.234,50", "1\xa0234,50", "1'234.50")),
        *((cell, "eur", -91) for cell in ("-.91", "(0.91)", "0,91-", "\u22120.91", "-€0.91", "-0,91 €", "-9.1E-01")),
        ("25", "eur", 2500),
        ("5800.00", "jpy", 5800),
        ("1,234,567", "jpy", 1_234_567),
        ("0,125", "kwd", 125),
        ("9999999999.99", "eur", 999_999_999_999),
    ],
)
def test_an_amount_is_read_exactly(read, cell, currency, minor):
    assert read(STRIPE, charge(cell, currency))[0].net == minor


@pytest.mark.parametrize("cell", ["12x0", "", "NaN", "1_0", "1.2.3", "12,34.5", "--1", "(1", "1.0005", "1e11", "."])
def test_what_is_not_an_exact_amount_is_refused(read, cell):
    with pytest.raises(BadReport, match="Line 3: "):
        read(STRIPE, charge(), charge(cell))


def test_an_ambiguous_mark_is_decided_by_the_file_or_by_an_option(read):
    yen = charge("1.234", "jpy")
    assert read(STRIPE, yen, charge("0,50"))[0].net == read(STRIPE, yen, decimal_mark="comma")[0].net == 1234
    assert read(STRIPE.replace(";", ","), charge("1.234", "kwd").replace(";", ","))[0].net == 1234
    with pytest.raises(BadReport, match=r"Line 2: '1.234' is ambiguous.*--decimal-mark"):
        read(STRIPE, yen)
    with pytest.raises(BadReport, match="more decimals than JPY"):
        read(STRIPE, yen, charge("0.50"))


@pytest.mark.parametrize(
    "cell",
    [
        "2027-03-14T10:00:00Z",
        "14.03.27 10:00",
        "3/14/2027 9:00 PM",
        "14/3/2027",
        "14-Mar-2027",
        "2027/03/14",
        "46460.5",
    ],
)
def test_a_date_is_read_in_any_spelling(read, cell):
    assert read(STRIPE, charge(day=cell))[0].day == date(2027, 3, 14)


def test_an_ambiguous_date_is_decided_by_the_file_the_clock_or_an_option(read):
    either = charge(day="03/04/2027 10:00")
    assert read(STRIPE, either, charge(day="13/04/2027"))[0].day == date(2027, 4, 3)
    assert read(STRIPE, either, dates="month-first")[0].day == date(2027, 3, 4)
    assert read(STRIPE, charge(day="01/09/2027"))[0].day == date(2027, 1, 9)
    with pytest.raises(BadReport, match=r"'03/04/2027' is ambiguous.*--dates"):
        read(STRIPE, either)
    with pytest.raises(BadReport, match="'March 2027' is not a date"):
        read(STRIPE, charge(day="March 2027"))


def test_a_spreadsheets_trimmings_change_nothing(read):
    header = STRIPE.replace("_", " ").title()
    trimmed = [
        "\ufeffsep=;",
        "Stripe, March;;",
        "",
        header,
        ";;;;;;",
        charge(" 10,00 "),
        "",
        header,
        "Total;;;10;0;10;",
    ]
    assert read(*trimmed) == read(STRIPE, charge()) == read(STRIPE.replace(";", "\t"), charge().replace(";", "\t"))
    assert read(ADYEN, settled("1.234.567.890.123.456", "1128,0")) == read(ADYEN, settled())


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([STRIPE, charge(), "Total;;;11.00;;;"], "Line 3: the total of gross is '11.00', and the rows make 10.00"),
        ([STRIPE.replace(";fee", ""), charge()], "Line 1: Stripe's itemized report needs the column fee"),
        ([f"{STRIPE};net", f"{charge()};1"], "net is in the header twice"),
        ([STRIPE, charge()[:-12]], "Line 2: it has 6 cells"),
        ([STRIPE, charge().replace("txn_1", "txn\0")], "NUL"),
        ([STRIPE, charge().replace("txn_1", "🧾" * 800)], "too long"),
        ([f"{STRIPE};description", f'{charge()};"A room', f"{charge()};A suite"], "Is a quote left open"),
        ([STRIPE, "x" * 200_000], "Line 2: it is longer than"),
        ([ADYEN, settled("1,23457E+15")], "rounded a reference to 1,23457E"),
        ([ADYEN, settled(figures="EUR;;10;1;EUR;;;")], "the net amount is missing"),
        ([""], "No header was found"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, lines, words):
    with pytest.raises(BadReport, match=words):
        read(*lines)


@pytest.mark.parametrize(
    ("figures", "adds_up"),
    [
        ("JPY;;1000;0,006251;EUR;;6.05;0.20", True),
        ("JPY;;1000;0,0063;EUR;;6.05;0.20", False),
        ("EUR;;10;1;EUR;;9.81;0.20", False),
        ("EUR;1;11;1;EUR;;9.80;0.20", False),
        ("EUR;;;1;EUR;;9.80;0.20", False),
    ],
)
def test_adyens_figures_are_checked(read, figures, adds_up):
    assert read(ADYEN, settled(figures=figures))[0].adds_up is adds_up


def test_two_fees_that_look_alike_are_two_rows(read):
    fee = "Shop;1;2027-03-04;MiscCosts;;;;;;;EUR;1;;"
    assert len({line.key for line in read(ADYEN, fee, fee)}) == 2
