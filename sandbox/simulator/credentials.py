"""What the simulator and the adapters must agree on, all derived from one generated secret."""

import hmac
from typing import Any


def provider_settings(secret: str, url: str) -> dict[str, dict[str, Any]]:
    """The `PROVIDERS` setting that connects both adapters to the simulator at `url`."""

    def derived(purpose: str) -> str:
        return hmac.digest(secret.encode(), purpose.encode(), "sha256").hex()

    return {
        "stripe": {
            "api_key": f"sk_test_{derived('stripe api key')}",
            "webhook_secrets": [f"whsec_{derived('stripe webhook secret')}"],
            "url": f"{url}/stripe",
            "increments": True,
            "multicapture": True,
            "return_url": f"{url}/_sim/return",
        },
        "adyen": {
            "api_key": derived("adyen api key"),
            "merchant_account": "QuittanceSandbox",
            "balance_account": "BA00000000000000000000001",
            "hmac_keys": [derived("adyen hmac key")],
            "webhook_logins": [f"adyen:{derived('adyen webhook password')}"],
            "checkout_url": f"{url}/adyen/checkout/v72",
            "transfers_url": f"{url}/adyen/btl/v4",
            "reports_url": f"{url}/adyen/reports",
            "reports_api_key": derived("adyen reports key"),
            "transfers_api_key": derived("adyen transfers key"),
            "balance_reports_url": f"{url}/adyen/balanceplatform/reportDownload/v1/QuittancePlatform",
            "balance_reports_api_key": derived("adyen balance reports key"),
            "management_url": f"{url}/adyen/management/v3",
            "management_api_key": derived("adyen management key"),
            "first_batch": 1,
            "multicapture": True,
            "return_url": f"{url}/_sim/return",
        },
    }


def as_variables(secret: str, url: str) -> dict[str, str]:
    """The same, as production reads it from the environment."""
    variables = {"SIMULATED_PROVIDERS": "true"}
    for provider, arguments in provider_settings(secret, url).items():
        variables["CARDHOLDER_RETURN_URL"] = arguments.pop("return_url")
        for name, value in arguments.items():
            variables[f"{provider}_{name}".upper()] = ",".join(value) if isinstance(value, list) else str(value)
    return variables
