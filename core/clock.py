"""The one source of time. SQL takes it as an argument, so that the sandbox can move it."""

from datetime import datetime
from functools import cache

from django.conf import settings
from django.utils.module_loading import import_string

_source = cache(import_string)


def now() -> datetime:
    return _source(settings.CLOCK)()
