"""The one source of time. SQL takes it as an argument, so that the sandbox can move it."""

from datetime import datetime

from django.conf import settings
from django.utils.module_loading import import_string


def now() -> datetime:
    return import_string(settings.CLOCK)()
