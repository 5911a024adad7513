"""Adyen's keys and roles, and what the adapter says of an account."""

import pytest

from payments.providers.accounts import Needs, Verdict
from payments.providers.base import Kind, Result
from sandbox.simulator.tokens import OWN_INSTRUMENT
from tests.payments.providers.rig import adyen_only

pytestmark = adyen_only


def needs(**changes):
    usual = {"currencies": ["EUR"], "payout_currencies": ["EUR"], "payout_accounts": {"shop": "acct_ok"}}
    return Needs(**{"webhook_path": "/adyen", "hosts": ["127.0.0.1"]} | usual | changes)


def problems(provider, **changes):
    return [check.text for check in provider.check_account(needs(**changes)) if check.verdict is Verdict.PROBLEM]


@pytest.mark.parametrize("plain", [False, True])
def test_an_account_that_suits_has_no_problem(rig, plain):
    rig.control("accounts", provider="adyen", plain=plain)
    assert problems(rig.provider, payout_accounts={"shop": "acct_ok", "us": OWN_INSTRUMENT}) == []
    assert rig.moved() == []


@pytest.mark.parametrize(
    ("setting", "other", "words"),
    [
        ("api_key", "transfers_api_key", "HTTP 401 000. Check ADYEN_CHECKOUT_URL"),
        ("api_key", "reports_api_key", "HTTP 403 010. Check ADYEN_CHECKOUT_URL"),
        ("transfers_api_key", "api_key", "ADYEN_TRANSFERS_API_KEY must be a balance platform credential's"),
        ("management_api_key", "api_key", "HTTP 403 010. ADYEN_MANAGEMENT_API_KEY needs"),
        ("reports_api_key", "api_key", "ADYEN_REPORTS_API_KEY needs"),
        ("balance_reports_api_key", "reports_api_key", "ADYEN_BALANCE_REPORTS_API_KEY needs"),
    ],
)
def test_a_key_for_another_api_is_named(rig, setting, other, words):
    rig.control("accounts", provider="adyen", plain=True)
    [problem] = problems(rig.adapter(**{setting: rig.settings[other]}))
    assert words in problem
    assert rig.settings[other] not in problem


@pytest.mark.parametrize(
    ("account", "settings", "needed", "words"),
    [
        ({"currencies": ["EUR"]}, {}, {"currencies": ["EUR", "JPY"]}, "takes no cards in JPY"),
        ({"currencies": ["EUR"]}, {}, {"payout_currencies": ["USD"]}, "holds no USD"),
        ({"webhook_events": ["AUTHORISATION"]}, {}, {}, "leaves out AUTHORISATION_ADJUSTMENT, CANCELLATION, CAPTURE"),
        ({}, {}, {"hosts": ["pay.example.com"]}, "No active standard webhook"),
        ({}, {"webhook_logins": ["other:password"]}, {}, "no login from ADYEN_WEBHOOK_LOGINS"),
        ({}, {"balance_account": ""}, {}, "set ADYEN_BALANCE_ACCOUNT"),
        ({}, {"balance_account": "BA9"}, {}, "Check ADYEN_BALANCE_ACCOUNT"),
        ({}, {"management_url": ""}, {}, "Set ADYEN_MANAGEMENT_URL"),
        ({}, {}, {"payout_accounts": {"shop": "SE2"}}, "Use the merchant's balance account"),
        ({}, {}, {"payout_accounts": {"shop": "BA9"}}, "Check that BA9 is a balance account"),
        ({}, {}, {"payout_accounts": {"shop": "acct_refused"}}, "lacks the capability receiveFromBalanceAccount"),
    ],
)
def test_what_does_not_suit_is_named(rig, account, settings, needed, words):
    rig.control("accounts", provider="adyen", **account)
    [problem] = problems(rig.adapter(**settings), **needed)
    assert words in problem


def test_an_outage_is_a_problem_for_each_api(rig):
    rig.control("faults", outage=True)
    assert [("HTTP 503" in problem) for problem in problems(rig.provider)] == [True] * 5


@pytest.mark.parametrize(("plain", "result"), [(False, Result.SUCCEEDED), (True, Result.TURNED_AWAY)])
def test_the_checkout_key_pays_out_only_where_it_has_the_roles(rig, plain, result):
    rig.control("accounts", provider="adyen", plain=plain)
    rig.provider = rig.adapter(transfers_api_key=rig.settings["api_key"])
    assert rig.finish(rig.call(Kind.PAYOUT, payout_account="acct_ok")).result is result


def test_a_payout_from_another_account_or_to_a_merchants_bank_is_refused(rig):
    assert rig.adapter(balance_account="BA9").send(rig.call(Kind.PAYOUT, payout_account="acct_ok")).code == "refused"
    refusal = rig.provider.send(rig.call(Kind.PAYOUT, payout_account="SE2"))
    assert (refusal.result, refusal.code, rig.moved()) == (Result.FAILED_FOR_GOOD, "invalid_account", [])
    assert "Use the merchant's balance account" in refusal.detail
    assert rig.finish(rig.call(Kind.PAYOUT, payout_account=OWN_INSTRUMENT)).result is Result.SUCCEEDED


def test_a_plain_account_releases_the_rest_at_the_first_capture(rig):
    rig.control("accounts", provider="adyen", plain=True)
    payment = rig.finish(rig.hold())
    results = [rig.finish(rig.change(Kind.CAPTURE, payment, 400)).result for _ in range(2)]
    assert (results, rig.moved()) == ([Result.SUCCEEDED, Result.FAILED_FOR_GOOD], [("capture", 400)])
