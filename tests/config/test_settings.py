"""These only read the settings. Nothing here connects to an address that they name."""

import os
import re
import runpy
import ssl
from pathlib import Path
from secrets import token_hex
from unittest.mock import patch

import kombu
import pytest
import yaml
from django.core.exceptions import ImproperlyConfigured

from sandbox.simulator.credentials import as_variables, provider_settings

ROOT = Path(__file__).parents[2]
BASICS = {
    "SECRET_KEY": token_hex(),
    "ALLOWED_HOSTS": "pay.example.com, [::1]",
    "DATABASE_URL": "postgresql://quittance:p%40ss@db.invalid/quittance?sslmode=verify-full",
    "REDIS_URL": "redis://cache.invalid/0",
}
STRIPE = {
    "STRIPE_API_KEY": "sk_test_1",
    "STRIPE_WEBHOOK_SECRETS": "whsec_new,whsec_old",
    "CARDHOLDER_RETURN_URL": "https://shop.example.com/paid",
}
ADYEN = {
    "ADYEN_API_KEY": "key",
    "ADYEN_MERCHANT_ACCOUNT": "Shop",
    "ADYEN_HMAC_KEYS": "00ff",
    "ADYEN_WEBHOOK_LOGINS": "adyen:password",
    "ADYEN_CHECKOUT_URL": "https://1a2b-shop-checkout-live.adyenpayments.com/checkout/v72",
    "ADYEN_TRANSFERS_URL": "https://balanceplatform-api-live.adyen.com/btl/v4",
    "ADYEN_REPORTS_URL": "https://ca-live.adyen.com/reports",
    "ADYEN_REPORTS_API_KEY": "key",
}
COMPLETE = BASICS | STRIPE | ADYEN
SIMULATOR = "http://127.0.0.1:8001"


def load(variables):
    with patch.dict(os.environ, variables, clear=True):
        return runpy.run_path(str(ROOT / "config" / "settings.py"))


def refusal(variables):
    with pytest.raises(ImproperlyConfigured) as refused:
        load(variables)
    return str(refused.value)


def test_the_defaults_are_safe_and_connect_no_provider():
    settings = load(BASICS | {"STRIPE_API_KEY": "", "LOG_LEVEL": ""})

    assert settings["ALLOWED_HOSTS"] == ["pay.example.com", "[::1]"]
    assert settings["DATABASES"]["default"]["PASSWORD"] == "p@ss"
    assert settings["DATABASES"]["default"]["OPTIONS"]["sslmode"] == "verify-full"
    assert (settings["DEBUG"], settings["STAFF_SECOND_FACTOR"], settings["PROVIDERS"]) == (False, True, {})
    assert settings["CLOCK"] == "django.utils.timezone.now"
    assert "sandbox" not in settings["INSTALLED_APPS"]


def test_complete_settings_are_taken_as_given():
    settings = load(COMPLETE | {"BOOKS_TIME_ZONE": "Asia/Tokyo", "STAFF_DAILY_LIMITS": "EUR=12.50, credits=0"})

    assert settings["PROVIDERS"]["stripe"]["webhook_secrets"] == ["whsec_new", "whsec_old"]
    assert settings["PROVIDERS"]["adyen"]["checkout_url"] == ADYEN["ADYEN_CHECKOUT_URL"]
    assert settings["BOOKS_TIME_ZONE"] == "Asia/Tokyo"
    assert settings["STAFF_DAILY_LIMITS"] == {"default": "500", "JPY": "75000", "EUR": "12.50", "credits": "0"}


@pytest.mark.parametrize("name", COMPLETE)
def test_a_missing_setting_is_named_and_so_is_half_of_a_providers(name):
    assert refusal(COMPLETE | {name: ""}).startswith(f"Set the {name} environment variable")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SECRET_KEY", "change-me"),
        ("SECRET_KEY", "ab" * 40),
        ("SECRET_KEY", "django-insecure-" + "0123456789" * 5),
        ("SECRET_KEY_FALLBACKS", "change-me"),
        ("ALLOWED_HOSTS", "https://pay.example.com"),
        ("ALLOWED_HOSTS", "pay.example.com:443"),
        ("DATABASE_URL", "db.invalid/quittance"),
        ("DATABASE_URL", "sqlite:///quittance.db"),
        ("DATABASE_URL", "postgresql://db.invalid"),
        ("DATABASE_URL", "postgresql://quittance:hunter2/x@db.invalid/quittance"),
        ("REDIS_URL", "cache.invalid:6379"),
        ("REDIS_URL", "redis://cache.invalid:port"),
        ("REDIS_URL", "redis://cache.invalid/first"),
        ("DATABASE_POOL_SIZE", "ten"),
        ("PLAYER_SPENDS_PER_SECOND", "2.5"),
        ("CLIENT_REQUESTS_PER_SECOND", "-1"),
        ("STRIPE_CALLS_PER_SECOND", "-0"),
        ("SETTLEMENT_WORKING_DAYS", "365"),
        ("BEHIND_TLS_PROXY", "ture"),
        ("LOG_LEVEL", "loud"),
        ("BOOKS_TIME_ZONE", "Europe/Atlantis"),
        ("BOOKS_TIME_ZONE", "America"),
        ("STAFF_DAILY_LIMITS", "EUR=lots"),
        ("STAFF_DAILY_LIMITS", "EURO=500"),
        ("CARDHOLDER_RETURN_URL", "shop.example.com/paid"),
        ("STRIPE_WEBHOOK_SECRETS", "whsec_new,,"),
        ("STRIPE_URL", "http://api.stripe.com"),
        ("ADYEN_CHECKOUT_URL", "https://adyen.com.example.com/v72"),
        ("ADYEN_HMAC_KEYS", "not-hex"),
        ("ADYEN_WEBHOOK_LOGINS", "hunter2"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_shown(name, value):
    message = refusal(COMPLETE | {name: value})

    assert message.startswith(f"{name} must be ")
    assert value not in message
    assert "hunter2" not in message


def test_a_simulator_is_used_only_when_that_is_said_outright():
    assert "SIMULATED_PROVIDERS=true" in refusal(BASICS | STRIPE | {"STRIPE_URL": SIMULATOR})

    settings = load(BASICS | as_variables("secret", SIMULATOR))

    assert settings["PROVIDERS"] == provider_settings("secret", SIMULATOR)
    assert settings["UNFOLD"]["ENVIRONMENT"] == "Simulated providers"


def test_a_simulated_installation_never_reaches_a_real_provider():
    simulated = {"SIMULATED_PROVIDERS": "true"}

    assert refusal(BASICS | STRIPE | simulated) == "Set the STRIPE_URL environment variable"
    assert refusal(COMPLETE | simulated | {"STRIPE_URL": SIMULATOR}).startswith("ADYEN_CHECKOUT_URL must be a simul")


def test_celery_checks_the_certificate_of_a_redis_with_tls():
    settings = load(BASICS | {"REDIS_URL": "rediss://cache.invalid/0"})

    broker = kombu.Connection(settings["CELERY_BROKER_URL"], ssl=settings["CELERY_BROKER_USE_SSL"])

    assert broker.ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED


def test_the_deployment_guide_lists_exactly_the_variables_that_are_read():
    source = (ROOT / "config" / "settings.py").read_text()
    table = (ROOT / "docs" / "deploy.md").read_text().partition("\n## Settings\n")[2].partition("\n## ")[0]

    assert "environ." not in source, "Read variables through config.env"
    assert set(re.findall(r'env\.\w+\(\s*"(\w+)"', source)) == set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE))


def test_compose_runs_the_procfiles_processes():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    procfile = (ROOT / "Procfile").read_text().replace("python manage.py", "quittance").replace("${PORT:-8000}", "8000")

    assert procfile.splitlines() == [f"{name}: {services[name]['command']}" for name in ("web", "worker", "beat")]


def test_each_adyen_api_takes_the_checkout_key_unless_it_has_its_own():
    adyen = load(COMPLETE | {"ADYEN_MANAGEMENT_API_KEY": "other"})["PROVIDERS"]["adyen"]
    assert (adyen["transfers_api_key"], adyen["management_api_key"]) == ("key", "other")
    assert adyen["management_url"] == "https://management-live.adyen.com/v3"
    on_test = {"ADYEN_TRANSFERS_URL": "https://balanceplatform-api-test.adyen.com/btl/v4"}
    assert load(COMPLETE | on_test)["PROVIDERS"]["adyen"]["management_url"] == "https://management-test.adyen.com/v3"


def test_accounting_reports_need_their_key_and_our_balance_account():
    variables = COMPLETE | {"ADYEN_BALANCE_REPORTS_URL": "https://balanceplatform-live.adyen.com/balanceplatform"}
    assert "ADYEN_BALANCE_ACCOUNT" in refusal(variables)
    assert "ADYEN_BALANCE_REPORTS_API_KEY" in refusal(variables | {"ADYEN_BALANCE_ACCOUNT": "BA1"})
