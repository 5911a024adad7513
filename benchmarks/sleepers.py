"""The plain way to run due charges, less the work: one Celery task each, which sleeps as long as the provider."""

import os
import random
import time

import redis
from celery import Celery

app = Celery("sleepers", broker=os.environ.get("SLEEPERS_BROKER"))
app.conf.task_default_queue = DONE = "benchmark-sleepers"
DONE += "-done"


@app.task(name="sleep", ignore_result=True)
def sleep() -> None:
    time.sleep(random.uniform(1, 3))
    counter.incr(DONE)


counter = redis.Redis.from_url(app.conf.broker_url or "redis://", max_connections=2000)
