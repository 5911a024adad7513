from threading import current_thread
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


def test_a_silent_redis_holds_up_only_the_request_that_wakes_a_worker_and_not_for_good(world):
    hold, waits = world.hold(), set()

    def stay_silent(connection, *_, **__):
        waits.add((current_thread(), connection.socket_timeout))
        raise redis.TimeoutError

    with patch.object(redis.Connection, "send_packed_command", stay_silent):
        assert world.on(hold, "captures", 400).http == 201
    assert waits == {(current_thread(), 2)}
    world.advance(minutes=2)
    assert world.moved() == [("capture", 400)]
