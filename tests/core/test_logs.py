import io
import json
import logging
from contextvars import copy_context

import pytest
from celery.app.trace import trace_task
from django.conf import settings
from django.db import connection
from django.test import Client as Browser

from config import celery_app
from core.jobs import Job
from core.logs import JsonFormatter
from core.models import Delivery, Endpoint, Event, JobRun, Request
from payments.models import ProviderEvent, Step
from tests.sandbox.launched import wait_for


@pytest.fixture
def log(caplog):
    """All that is logged at the most talkative level, as production would write it."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(JsonFormatter())
    logging.root.addHandler(handler)
    yield lambda: [json.loads(line) for line in handler.stream.getvalue().splitlines()]
    logging.root.removeHandler(handler)


def test_one_request_id_goes_from_the_api_through_the_task_to_the_provider(world, log):
    capture = world.on(world.hold(), "captures", 1000)
    with celery_app.connection_for_read() as broker, broker.SimpleQueue("celery", no_ack=True) as queue:
        message = queue.get(timeout=5)
    task = celery_app.tasks[message.headers["task"]]
    copy_context().run(trace_task, task, message.headers["id"], message.payload[0], {}, message.headers, app=celery_app)
    wait_for(lambda: any(line.get("operation") == capture["id"] for line in log()), seconds=30)  # In another thread.

    lines = [line for line in log() if line["request_id"] == capture.headers["X-Request-ID"]]
    assert any(line["message"].endswith("/captures answered 201") for line in lines)
    assert [line["message"] for line in lines if line.get("operation") == capture["id"]] == [
        "capture at stripe: succeeded"
    ]


@pytest.mark.parametrize(("given", "is_kept"), [("trace-12345678", True), ('x" injected', False), ("x" * 65, False)])
def test_a_problem_carries_the_request_id_which_the_caller_may_choose(quiet_world, given, is_kept):
    response = Browser().get("/v1/payments", headers={"X-Request-ID": given})
    assert response.json()["request_id"] == response["X-Request-ID"]
    assert (response["X-Request-ID"] == given) == is_kept


def test_a_path_cannot_forge_a_line(quiet_world, log):
    quiet_world.get("wallets/a%0A%7B%7D")
    assert [line["message"] for line in log() if line["logger"] == "core.logs"] == [
        "GET /v1/wallets/a\n{} answered 400"
    ]


def test_secrets_tokens_and_keys_reach_no_log_reply_or_event(world, provider, log):
    endpoint = Endpoint.objects.create(url=f"{world.site_url}/v1/nowhere?password=sesame")
    replies = []
    for token in ("tok_ok", "tok_declined", "tok_lost_reply", "tok_needs_action", "unknown"):
        card = world.card(f"{token}-sesame") | {"customer": "cus_sesame"}
        replies += [world.pay(card=card), world.book(booking=token, card=card), world.pay(card=card, amount=0)]
    replies += [world.pay(token="sesame sesame"), world.get("payments", api_key="qk_sesame")]
    world.sim("faults", error_rate=1)
    replies.append(world.pay(token="tok_ok-sesame"))
    world.sim("faults")
    world.advance(minutes=2)

    stored = [list(model.objects.values()) for model in (Event, Step, Request, ProviderEvent, Delivery, JobRun)]
    assert any(line["level"] == "WARNING" and "unknown" in line["message"] for line in log())
    everything = str([log(), replies, stored])
    own = settings.PROVIDERS[provider]
    webhook_secrets = [
        secret for name in ("webhook_secrets", "hmac_keys", "webhook_logins") for secret in own.get(name, [])
    ]
    for secret in ("sesame", world.key, endpoint.secret, settings.SECRET_KEY, own["api_key"], *webhook_secrets):
        assert secret not in everything


@pytest.mark.parametrize(
    "statement",
    ["UPDATE payments_payment SET captured = -1", "SELECT 'tok_ok-sesame' FROM nowhere"],
)
def test_a_database_error_is_told_without_the_data_that_it_quotes(world, log, statement):
    world.pay(token="tok_ok-sesame", reference="two\nlines")

    def work():
        with connection.cursor() as cursor:
            cursor.execute(statement)

    with pytest.raises(Exception, match="sesame") as raised:
        Job("faulty", None, work, None)()
    logging.getLogger("celery").error("Task raised %r", raised.value, exc_info=raised.value)

    told = log()[-1]
    assert "relation" in told["message"]
    assert "in work" in told["traceback"]
    assert "sesame" not in str(told) + JobRun.objects.get(name="faulty").error
