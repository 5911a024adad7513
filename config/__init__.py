import gc

from config import guard
from config.celery import app as celery_app

__all__ = ["celery_app", "guard"]

# Starting up and handling a batch each make thousands of objects, and hardly any garbage with cycles.
gc.set_threshold(20_000)
