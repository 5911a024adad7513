import io
import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django_otp.oath import totp
from django_otp.plugins.otp_totp.models import TOTPDevice

from tests.console.staff import Staff


@pytest.fixture
def production_login(quiet_world, settings):
    settings.STAFF_SECOND_FACTOR = True
    settings.OTP_TOTP_THROTTLE_FACTOR = 0


def enrol(*arguments):
    """Returns the password, and the code that the authenticator shows now."""
    call_command("enrol_staff", "first", *arguments, stdout=(printed := io.StringIO()))
    return re.search("Password: (.*)", printed.getvalue())[1], f"{totp(TOTPDevice.objects.get().bin_key):06}"


def log_in(password, code):
    browser = Client()
    reply = browser.post("/admin/login/", {"username": "first", "password": password, "code": code})
    return reply.status_code, browser.get("/admin/").status_code == 200


def test_the_first_user_enrols_from_the_command_line_and_needs_both_factors(production_login):
    with pytest.raises(CommandError, match="needs --roles or --superuser"):
        enrol()
    password, code = enrol("--superuser")
    assert log_in(password, "") == log_in(password, "abc") == log_in("wrong", code) == (200, False)
    assert log_in(password, code) == (302, True)
    assert log_in(password, code) == (200, False)  # A code works once.


@pytest.mark.parametrize("wrong", ["password", "code"])
def test_five_failures_lock_the_account_until_it_is_enrolled_again(production_login, wrong):
    password, code = enrol("--roles", "support")
    for _ in range(5):
        log_in(**{"password": password, "code": code} | {wrong: "wrong"})
    assert log_in(password, code) == (429, False)
    assert log_in(*enrol()) == (302, True)


def test_a_session_without_the_second_factor_opens_nothing(production_login):
    superuser = Staff("superuser")
    for url in ("/admin/", "/admin/find/?q=shop", "/admin/payments/payment/"):
        assert superuser.open(url).url.startswith("/admin/login/")
