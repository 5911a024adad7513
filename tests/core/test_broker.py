from unittest.mock import patch

import redis

from config import celery_app


def test_a_worker_acknowledges_a_message_without_redis():
    """Celery may acknowledge after it has lost Redis, and an error from that ends the worker."""
    with celery_app.connection_for_read() as broker, broker.SimpleQueue("acknowledged-late") as queue:
        queue.put("look now")
        message = queue.get(timeout=10)
        with patch.object(redis.Connection, "send_packed_command", side_effect=redis.ConnectionError):
            message.ack()
    assert message.acknowledged
