import json
from io import BytesIO
from wsgiref.util import setup_testing_defaults

import pytest
from django.test import Client as Browser

from config.wsgi import application
from tests.console.staff import Staff


def send(world, path, body, **environ):
    """As granian hands over a chunked request: with a stream, and no length."""
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": f"/v1/{path}", "wsgi.input": body} | environ
    environ = {"HTTP_AUTHORIZATION": f"Bearer {world.key}", "HTTP_IDEMPOTENCY_KEY": "k"} | environ
    setup_testing_defaults(environ)
    return json.loads(b"".join(application(environ, lambda *_: None)))


def test_a_chunked_body_is_read_and_not_taken_for_an_empty_one(world):
    world.book()
    assert send(world, "plans/b1/cancel", BytesIO(b'{"keep": 5000}'))["refunded"] == 15_000


def test_a_long_chunked_body_is_refused_with_the_rest_unread(quiet_world):
    body = BytesIO(b" " * 2**22)
    assert send(quiet_world, "payments", body)["code"] == "too_large"
    assert body.tell() == 2**20 + 1


@pytest.mark.parametrize("announced", [{"CONTENT_LENGTH": "14"}, {"HTTP_TRANSFER_ENCODING": "chunked"}])
def test_a_body_that_never_arrives_is_not_taken_for_an_empty_one(world, announced):
    world.book()
    assert send(world, "plans/b1/cancel", BytesIO(), **announced)["field"] == "body"
    assert world.plan()["status"] != "cancelled"


@pytest.mark.parametrize("parameter", ["charset=rot13", "charset=utf-16", "a*=bogus''%41"])
def test_a_content_types_parameters_choose_no_codec(quiet_world, parameter):
    details = {"REQUEST_METHOD": "GET", "QUERY_STRING": "reference=a%20", "CONTENT_TYPE": f"text/plain; {parameter}"}
    assert send(quiet_world, "payments", BytesIO(), **details) == {"results": [], "next": None}


def test_an_upload_is_refused_by_its_announced_size(quiet_world):
    def status(browser, size):
        return browser.generic("POST", "/admin/login/", b"x", CONTENT_LENGTH=str(size)).status_code

    staff = Staff("finance").browser
    assert [status(Browser(), 2**20 + 1), status(staff, 2**30 + 1), status(staff, 2**30)] == [413, 413, 200]


def test_an_empty_key_is_refused_even_where_a_key_is_optional(quiet_world):
    reply = send(quiet_world, "merchants", BytesIO(b'{"id": "m", "name": "M"}'), HTTP_IDEMPOTENCY_KEY="")
    assert reply["code"] == "idempotency_key_missing"
