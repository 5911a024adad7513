"""Production settings. Everything that differs between installations comes from the environment."""

import ssl
from datetime import timedelta
from pathlib import Path

from config import env

BASE_DIR = Path(__file__).resolve().parent.parent

SECRET_KEY = env.secret_key("SECRET_KEY")
SECRET_KEY_FALLBACKS = env.many("SECRET_KEY_FALLBACKS", default=[], of="earlier secret keys", each=".{50,}")
ALLOWED_HOSTS = env.many("ALLOWED_HOSTS", of="host names with no scheme or port", each=r"[\w.-]+|\[[\w:]+\]|\*")
DEBUG = False

DATABASES = {"default": env.database("DATABASE_URL", engine="core.db.postgresql")}
DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
DATABASES["default"]["OPTIONS"]["pool"] = {
    "min_size": 1,
    "max_size": env.number("DATABASE_POOL_SIZE", default=10),
    "timeout": 10,
}
# For each web process. An export holds a connection while it is written, and most must stay free for other requests.
EXPORTS_AT_ONCE = 2 if DATABASES["default"]["OPTIONS"]["pool"]["max_size"] > 4 else 1
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
REDIS_URL = env.redis_url("REDIS_URL")
REDIS_KEY_PREFIX = env.text("REDIS_KEY_PREFIX", default="quittance:")

INSTALLED_APPS = [
    "console",
    "unfold.apps.BasicAppConfig",
    "console.apps.ConsoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "django_otp",
    "django_otp.plugins.otp_totp",
    "drf_spectacular",
    "pgtrigger",
    "core",
    "ledger",
    "payments",
    "payments.reconciliation",
    "schedules",
    "wallets",
    "ops",
]
MIDDLEWARE = [
    "core.logs.name_requests",
    "ops.probes.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "wallets.api.shortcut.spend_shortcut",  # It stands aside once this list or REST_FRAMEWORK's classes change.
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "core.api.middleware.ConsoleCommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_otp.middleware.OTPMiddleware",
    "console.uploads.limit_uploads",
    "core.api.middleware.ConsoleMessageMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "config.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # The console's few assets are served from the packages, with no build step.
TIME_ZONE = "UTC"
USE_I18N = False
UNFOLD: dict[str, object] = {
    "SITE_TITLE": "Quittance",
    "SITE_HEADER": "Quittance",
    "SITE_URL": None,
    "SITE_ICON": "/static/console/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "href": "/static/console/icon.svg"}],
    "SHOW_HISTORY": False,
    "STYLES": ["/static/console/console.css"],
    "COLORS": {"primary": {"400": "#9aa2ff", "500": "#7479f7", "600": "#4f46e5", "700": "#4338ca"}},
    "SIDEBAR": {"navigation": "console.kit.pages.navigation"},
    "LOGIN": {"form": "console.login.LoginForm"},
}

LOGIN_REDIRECT_URL = "admin:index"
SESSION_COOKIE_AGE = 12 * 3600
STAFF_SECOND_FACTOR = True
# What one person may give away in 24 hours with no second person, in major units, such as "default=500,JPY=75000".
STAFF_DAILY_LIMITS = {"default": "500", "JPY": "75000", "credits": "1000"} | env.amounts("STAFF_DAILY_LIMITS")
OTP_TOTP_ISSUER = "Quittance"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
# By account alone: behind a proxy everyone has one address, and a guesser can have many.
AXES_LOCKOUT_PARAMETERS = ["username"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=30)
AXES_RESET_ON_SUCCESS = True
AXES_SENSITIVE_PARAMETERS = ["code"]
AXES_LOCKOUT_TEMPLATE = "console/locked_out.html"
AXES_ENABLE_ADMIN = False

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
SECURE_HSTS_SECONDS = 365 * 24 * 3600
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
if env.flag("BEHIND_TLS_PROXY"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

API_SCOPES = ["merchants", "payments", "payouts", "plans", "wallets", "events", "reports", "metrics"]
# Too many for the index by which a record's timeline finds its events. A change needs a migration.
EVENT_TYPE_WITHOUT_HISTORY = "spend.created"
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["core.api.access.BearerKey"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],  # And each route's scope.
    "DEFAULT_THROTTLE_CLASSES": ["core.api.access.ClientRate"],
    "DEFAULT_PARSER_CLASSES": ["core.api.formats.MsgspecParser"],
    "DEFAULT_RENDERER_CLASSES": ["core.api.formats.MsgspecRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "core.api.formats.FirstUnlessAsked",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "core.api.problems.exception_handler",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Quittance",
    "DESCRIPTION": "Card payments, booking plans and game wallets on one double-entry ledger. Make a merchant first.",
    "TAGS": [{"name": name} for name in ("merchants", "payments", "plans", "wallets", "payouts", "events", "reports")],
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "POSTPROCESSING_HOOKS": [
        "config.reference.hook.add_reference",
        "core.api.openapi.add_components",
        "config.reference.hook.add_statuses",
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

CELERY_BROKER_URL = REDIS_URL
if REDIS_URL.startswith("rediss:"):  # Left alone, Celery would take any certificate.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
CELERY_BEAT_SCHEDULER = "ops.beat:Scheduler"
CELERY_TASK_IGNORE_RESULT = True
# A task message that cannot be sent is left to the sweepers, so no request waits long for Redis.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "socket_connect_timeout": 1,
    "socket_timeout": 2,
    "max_retries": 0,
    # The sweepers replace a lost message. And an acknowledgement that meets a dead Redis would end the worker.
    "ack_emulation": False,
    "global_keyprefix": REDIS_KEY_PREFIX,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_WORKER_PREFETCH_MULTIPLIER = 1

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "core.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": env.log_level("LOG_LEVEL", default="WARNING")},
    "loggers": {
        "django.request": {"level": "ERROR"},
        # Below this they log request bodies and URLs, which hold card tokens.
        "stripe": {"level": "WARNING"},
        "urllib3": {"level": "WARNING"},
    },
}

BOOKS_TIME_ZONE = env.time_zone("BOOKS_TIME_ZONE", default="UTC")  # Where the books' days and months begin.
CLOCK = "django.utils.timezone.now"
CLIENT_REQUESTS_PER_SECOND = env.number("CLIENT_REQUESTS_PER_SECOND", default=5000, least=0)  # 0 lifts the limit.
PLAYER_SPENDS_PER_SECOND = env.number("PLAYER_SPENDS_PER_SECOND", default=20)
PLAYER_SPEND_BURST = env.number("PLAYER_SPEND_BURST", default=50)
CARD_PAYMENTS_PER_HOUR = env.number("CARD_PAYMENTS_PER_HOUR", default=30)
INCREMENT_WAIT_SECONDS = 3
SETTLEMENT_WORKING_DAYS = env.number("SETTLEMENT_WORKING_DAYS", default=3, most=60)
DEFAULT_PAYOUT_ACCOUNTS: dict[str, str] = {}

# A provider is connected when its API key is set. Each entry holds its adapter's arguments.
PROVIDERS: dict[str, dict[str, object]] = {}
SIMULATED_PROVIDERS = env.flag("SIMULATED_PROVIDERS")
if SIMULATED_PROVIDERS:
    UNFOLD["ENVIRONMENT"] = "Simulated providers"
if env.starts_group("STRIPE_API_KEY", prefix="STRIPE_"):
    PROVIDERS["stripe"] = {
        "api_key": env.text("STRIPE_API_KEY"),
        "webhook_secrets": env.many("STRIPE_WEBHOOK_SECRETS", of="whsec_ secrets", each=r"whsec_\S+"),
        "url": env.provider_url("STRIPE_URL", default="https://api.stripe.com", simulated=SIMULATED_PROVIDERS),
        "increments": env.flag("STRIPE_INCREMENTS"),
        "multicapture": env.flag("STRIPE_MULTICAPTURE"),
        "return_url": env.page_url("CARDHOLDER_RETURN_URL"),
    }
if env.starts_group("ADYEN_API_KEY", prefix="ADYEN_"):
    _fetches_reports = env.starts_group("ADYEN_REPORTS_URL", prefix="ADYEN_REPORTS_")
    _fetches_balance_reports = env.starts_group("ADYEN_BALANCE_REPORTS_URL", prefix="ADYEN_BALANCE_REPORTS_")
    _adyen_key = env.text("ADYEN_API_KEY")
    _stage = "test" if "-api-test.adyen.com" in env.text("ADYEN_TRANSFERS_URL").lower() else "live"
    PROVIDERS["adyen"] = {
        "api_key": _adyen_key,
        "merchant_account": env.text("ADYEN_MERCHANT_ACCOUNT"),
        "balance_account": env.text("ADYEN_BALANCE_ACCOUNT", default=env.REQUIRED if _fetches_balance_reports else ""),
        "hmac_keys": env.many("ADYEN_HMAC_KEYS", of="hex keys", each="([0-9A-Fa-f]{2})+"),
        "webhook_logins": env.many("ADYEN_WEBHOOK_LOGINS", of="user:password", each=".+:.+"),
        "checkout_url": env.provider_url("ADYEN_CHECKOUT_URL", simulated=SIMULATED_PROVIDERS),
        "transfers_url": env.provider_url("ADYEN_TRANSFERS_URL", simulated=SIMULATED_PROVIDERS),
        "reports_url": env.provider_url("ADYEN_REPORTS_URL", default="", simulated=SIMULATED_PROVIDERS),
        "reports_api_key": env.text("ADYEN_REPORTS_API_KEY") if _fetches_reports else "",
        "transfers_api_key": env.text("ADYEN_TRANSFERS_API_KEY", default=_adyen_key),
        "balance_reports_url": env.provider_url("ADYEN_BALANCE_REPORTS_URL", default="", simulated=SIMULATED_PROVIDERS),
        "balance_reports_api_key": env.text("ADYEN_BALANCE_REPORTS_API_KEY") if _fetches_balance_reports else "",
        "management_url": env.provider_url(
            "ADYEN_MANAGEMENT_URL",
            default="" if SIMULATED_PROVIDERS else f"https://management-{_stage}.adyen.com/v3",
            simulated=SIMULATED_PROVIDERS,
        ),
        "management_api_key": env.text("ADYEN_MANAGEMENT_API_KEY", default=_adyen_key),
        "first_batch": env.number("ADYEN_FIRST_BATCH", default=1),
        "multicapture": env.flag("ADYEN_MULTICAPTURE"),
        "return_url": env.page_url("CARDHOLDER_RETURN_URL"),
    }
PROVIDER_CALLS_PER_SECOND = {
    "stripe": env.number("STRIPE_CALLS_PER_SECOND", default=25),
    "adyen": env.number("ADYEN_CALLS_PER_SECOND", default=25),
}
