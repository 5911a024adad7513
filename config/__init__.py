from config import guard
from config.celery import app as celery_app

__all__ = ["celery_app", "guard"]
