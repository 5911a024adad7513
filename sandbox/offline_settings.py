"""Settings for `makemigrations` and the type checker, which read the code and so need no server."""

import os
from pathlib import Path
from secrets import token_hex

os.environ.update(
    SECRET_KEY=token_hex(),
    ALLOWED_HOSTS="offline.invalid",
    DATABASE_URL="postgresql://%2Fnonexistent/offline",
    REDIS_URL="redis://offline.invalid",
)

from config.settings import *  # noqa: F403

# The type checker learns the names of settings from this module, so it has the sandbox's too.
SANDBOX_DIR = Path()
SANDBOX_URL = SIMULATOR_URL = SANDBOX_API_KEY = SANDBOX_ADMIN_USER = SANDBOX_ADMIN_PASSWORD = ""


class NoDatabase:
    """Django reads the migration history of every database that a router lets it migrate."""

    def allow_migrate(self, *_: object, **__: object) -> bool:
        return False


DATABASE_ROUTERS = [NoDatabase()]
