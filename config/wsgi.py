import gc
import os

import django

from core.wsgi import Application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

application = Application()
# By default the collector runs every few requests, and keeps going over the objects of all those that still wait.
gc.set_threshold(20_000)
