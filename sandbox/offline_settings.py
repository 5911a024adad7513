"""Settings for `makemigrations`, which compares models with files and so needs no server."""

import os

os.environ.update(
    SECRET_KEY="offline",
    ALLOWED_HOSTS="",
    DATABASE_URL="postgresql://%2Fnonexistent/offline",
    REDIS_URL="redis://offline.invalid",
)

from config.settings import *  # noqa: F403


class NoDatabase:
    """Django reads the migration history of every database that a router lets it migrate."""

    def allow_migrate(self, *_: object, **__: object) -> bool:
        return False


DATABASE_ROUTERS = [NoDatabase()]
