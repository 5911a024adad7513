"""Settings of the sandbox in QUITTANCE_DATA_DIR.

Without `up`, `sandbox.folder.DataFolder(path).prepare()` makes a folder that these settings accept.
DATABASE_URL and REDIS_URL then come from the environment.
"""

import os
from unittest.mock import patch

from django.core.exceptions import ImproperlyConfigured

from sandbox.folder import DataFolder
from sandbox.processes import LOOPBACK, keep_traffic_local
from sandbox.simulator.credentials import provider_settings
from sandbox.simulator.tokens import CARDS

_folder = DataFolder(os.environ["QUITTANCE_DATA_DIR"])
if not _folder.is_usable():
    raise ImproperlyConfigured(f"No sandbox is running in {_folder.path}. Start it with `up`.")
_addresses, _secrets = _folder.addresses, _folder.secrets
_environment = {
    "SECRET_KEY": _secrets.secret_key,
    "SECRET_KEY_FALLBACKS": "",
    "ALLOWED_HOSTS": f"{LOOPBACK},localhost,[::1]",
    "REDIS_KEY_PREFIX": f"{_secrets.namespace}:",
    **{name: "" for name in os.environ if name.startswith(("STRIPE_", "ADYEN_"))},
    **{name.upper(): _addresses[name] for name in ("database_url", "redis_url") if name in _addresses},
}
keep_traffic_local()
with patch.dict(os.environ, _environment):
    from config.settings import *  # noqa: F403
    from config.settings import INSTALLED_APPS, SPECTACULAR_SETTINGS, UNFOLD

SANDBOX_DIR = _folder.path
SANDBOX_URL = _addresses["url"]
SIMULATOR_URL = _addresses["simulator_url"]
SANDBOX_API_KEY = _secrets.api_key
SANDBOX_ADMIN_USER = _secrets.admin_user
SANDBOX_ADMIN_PASSWORD = _secrets.admin_password

INSTALLED_APPS = [*INSTALLED_APPS, "drf_spectacular_sidecar", "sandbox"]
ROOT_URLCONF = "sandbox.urls"
CLOCK = "sandbox.advance.now"
_about = f"{SPECTACULAR_SETTINGS['DESCRIPTION']}\n\nThis sandbox's test cards: `{'`, `'.join(CARDS)}`."
SPECTACULAR_SETTINGS = {**SPECTACULAR_SETTINGS, "DESCRIPTION": _about}

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = False
SECURE_HSTS_SECONDS = 0
STAFF_SECOND_FACTOR = False
UNFOLD = {**UNFOLD, "ENVIRONMENT": "Sandbox"}
SESSION_COOKIE_NAME = f"{_secrets.namespace}-session"
CSRF_COOKIE_NAME = f"{_secrets.namespace}-csrf"

PROVIDERS = provider_settings(_secrets.simulator_secret, SIMULATOR_URL)
PROVIDER_CALLS_PER_SECOND = {"stripe": 2000, "adyen": 2000}
DEFAULT_PAYOUT_ACCOUNTS = {"stripe": "acct_ok", "adyen": "acct_ok"}
CLIENT_REQUESTS_PER_SECOND = 0
CARD_PAYMENTS_PER_HOUR = 2000
