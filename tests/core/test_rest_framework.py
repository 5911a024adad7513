"""REST framework's settings and Django's middleware do what their manuals say, on every route."""

import subprocess
import sys
from functools import wraps
from types import ModuleType

import pytest
from django.core.cache import cache, close_caches
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, reset_queries
from django.http import HttpResponse
from django.test import Client as Browser
from django.urls import path, resolve
from rest_framework import decorators, exceptions
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.parsers import FormParser, JSONParser
from rest_framework.permissions import AllowAny, BasePermission, IsAdminUser
from rest_framework.renderers import JSONRenderer
from rest_framework.throttling import UserRateThrottle
from rest_framework.views import APIView

from config.wsgi import Application
from core.api.access import BearerKey
from core.api.clients import issue_key
from core.api.formats import MsgspecParser
from payments.api import payments
from payments.models import Payment
from tests.console.staff import Staff
from tests.factories import ClientFactory
from tests.sandbox.launched import environment
from wallets.api import spends
from wallets.models import Spend


class Flow:
    """A request that moves money."""

    def __init__(self, send, url, function, model):
        self.send, self.url, self.function, self.made = send, url, function, model.objects.count


@pytest.fixture(params=["payment", "spend"])
def flow(request, world):
    """The spend has a shortcut, which must give way to every change below."""
    if request.param == "payment":
        return Flow(world.pay, "/v1/payments", payments.create_payment, Payment)
    world.grant(10**6)
    return Flow(lambda **options: world.spend(1000, **options), "/v1/wallets/p1/spends", spends.spend_credits, Spend)


@pytest.fixture
def configure(monkeypatch):
    """`APIView` reads REST_FRAMEWORK into these attributes once, as it is imported."""
    return lambda **policies: [monkeypatch.setattr(APIView, name, value) for name, value in policies.items()]


def test_the_settings_are_read(tmp_path):
    (tmp_path / "strict.py").write_text("""
from sandbox.offline_settings import *

class Anyone:
    def authenticate(self, request):
        from core.models import Client
        return Client(pk=1, scopes=API_SCOPES), None

CLIENT_REQUESTS_PER_SECOND = 0
REST_FRAMEWORK["DEFAULT_AUTHENTICATION_CLASSES"].append("strict.Anyone")
REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"] = ["rest_framework.permissions.IsAdminUser"]
""")
    script = """
import config.wsgi, django.test
for url in "/v1/payments", "/v1/wallets/p1/spends":
    print(django.test.Client().post(url, secure=True).json()["code"])
"""
    variables = environment(DJANGO_SETTINGS_MODULE="strict", PYTHONPATH=":".join([str(tmp_path), *sys.path]))
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).split() == [b"forbidden"] * 2


@pytest.mark.parametrize("place", ["default", "class", "function"])
def test_a_permission_refuses(flow, configure, monkeypatch, place):
    if place == "default":
        configure(permission_classes=[IsAdminUser])
    elif place == "class":
        monkeypatch.setattr(resolve(flow.url).func.cls, "permission_classes", [IsAdminUser])
    else:
        monkeypatch.setattr(flow.function, "__dict__", {})
        decorators.permission_classes([IsAdminUser])(flow.function)
    assert (*flow.send().pick("status", "code"), flow.made()) == (403, "forbidden", 0)


def test_a_functions_permission_leaves_the_other_methods_of_its_path_alone(world, monkeypatch):
    monkeypatch.setattr(payments.create_payment, "permission_classes", [IsAdminUser], raising=False)
    assert (world.pay().http, world.get("payments").http) == (403, 200)


def test_no_permission_class_lifts_the_scope(world, flow, configure):
    configure(permission_classes=[AllowAny])
    for world.key, status in [("", 401), (issue_key(ClientFactory(scopes=["events"])), 403)]:
        assert flow.send().http == status


def test_a_permission_reads_the_body(flow, configure):
    class NothingLarge(BasePermission):
        message = "Too much."

        def has_permission(self, request, view):
            return 1000 not in request.data.values()

    configure(permission_classes=[NothingLarge])
    assert flow.send().pick("code", "detail") == ("forbidden", "Too much.")


def test_another_authentication_class_admits_a_client(world, flow, configure):
    class Gateway(BaseAuthentication):
        def authenticate(self, request):
            return (world.client, None) if request.headers["Authorization"] == "Bearer from-the-gateway" else None

    configure(authentication_classes=[BearerKey, Gateway])
    for world.key, status in [("from-the-gateway", 201), ("unknown", 401)]:
        assert flow.send().http == status


def test_a_user_who_is_no_client_is_known_and_refused(world, configure):
    configure(authentication_classes=[BearerKey, SessionAuthentication])
    reply = Staff("finance").browser.get("/v1/payments")
    assert (reply.status_code, reply.json()["detail"]) == (403, "Only an API client may call this.")


def test_a_throttle_counts_by_client(flow, configure):
    cache.clear()
    configure(throttle_classes=[type("OnceAnHour", (UserRateThrottle,), {"rate": "1/hour"})])
    assert flow.send().http == 201
    refused = flow.send()
    assert (refused.http, *refused.pick("code", "retryable"), flow.made()) == (429, "rate_limited", True, 1)
    assert 3000 < int(refused.headers["Retry-After"]) <= 3600


def test_an_exception_of_rest_frameworks_keeps_its_status(flow, configure):
    class Unpaid(exceptions.APIException):
        status_code, default_code, default_detail = 402, "unpaid", "Pay the bill."

    class Paid(BasePermission):
        def has_permission(self, request, view):
            raise Unpaid

    configure(permission_classes=[Paid])
    reply = flow.send()
    assert (reply.http, *reply.pick("status", "code", "detail")) == (402, 402, "unpaid", "Pay the bill.")


def test_another_exception_handler_answers_what_it_knows(world, flow, settings):
    settings.REST_FRAMEWORK = settings.REST_FRAMEWORK | {"EXCEPTION_HANDLER": "rest_framework.views.exception_handler"}
    assert flow.send(key=None)["code"] == "idempotency_key_missing"
    world.key = ""
    assert flow.send() == {"detail": "Authentication credentials were not provided."}


def test_the_stock_parser_and_renderer_give_the_same_answer(flow, configure):
    first = flow.send(key="k")
    configure(parser_classes=[JSONParser], renderer_classes=[JSONRenderer])
    again = flow.send(key="k")
    assert (again, again.replayed) == (first, True)


def test_a_second_parser_is_chosen_by_the_content_type(world, configure):
    world.grant(10)
    configure(parser_classes=[MsgspecParser, FormParser])
    headers = {"Authorization": f"Bearer {world.key}", "Idempotency-Key": "k"}
    form = "item=sword&expected_price=3", "application/x-www-form-urlencoded"
    assert Browser().post("/v1/wallets/p1/spends", *form, headers=headers).json()["balance"] == 7


@pytest.mark.parametrize(
    "media_type", ["", "text/html", "application/x-www-form-urlencoded", "multipart/form-data", "?"]
)
def test_any_content_type_and_accept_get_json(world, media_type):
    headers = {"Authorization": f"Bearer {world.key}", "Accept": media_type}
    reply = Browser().generic("POST", "/v1/merchants", '{"id": "m", "name": "M"}', media_type, headers=headers)
    assert (reply.status_code, reply["Content-Type"], reply.json()["name"]) == (201, "application/json", "M")


def test_refusals_come_in_order(world, settings):
    def status(method, api_key):
        return world.request(method, "payments", b"{", api_key=api_key).http

    settings.CLIENT_REQUESTS_PER_SECOND = 1
    scopeless = issue_key(ClientFactory(scopes=[]))
    asked = [("PUT", ""), ("PUT", scopeless), ("POST", scopeless), ("POST", scopeless), ("PUT", None), ("POST", None)]
    assert [status(*each) for each in asked] == [401, 405, 403, 403, 405, 400]
    assert world.request("OPTIONS", "payments").headers["Allow"] == "GET, POST"
    assert world.get("payments", api_key="").headers["WWW-Authenticate"] == "Bearer"


class Witness:
    """A middleware with every hook."""

    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        request.hooks = ["call"]
        response = self.get_response(request)
        response["Hooks"] = " ".join(request.hooks)
        return response

    def process_view(self, request, *_):
        request.hooks.append("view")

    def process_template_response(self, request, response):
        request.hooks.append("response")
        return response


@pytest.mark.parametrize("place", [0, 6, 100])
def test_a_middleware_sees_the_request_from_any_place(flow, settings, place):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE[:place], f"{__name__}.Witness", *settings.MIDDLEWARE[place:]]
    reply = flow.send()
    assert (reply.http, reply.headers["Hooks"]) == (201, "call view response")


def broken(get_response):
    return lambda request: 1 / 0


def test_a_fault_in_a_middleware_is_a_problem_too(quiet_world, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.broken"]
    browser = Browser(raise_request_exception=False)
    assert browser.get("/v1/payments").json()["code"] == "internal_error"
    assert browser.get("/admin/")["Content-Type"].startswith("text/html")


def test_a_view_that_the_urls_wrap_stays_wrapped(flow, settings):
    match, urls = resolve(flow.url), ModuleType("urls")
    urls.urlpatterns = [path(match.route, wraps(match.func)(lambda *_, **__: HttpResponse("{}", status=418)))]
    settings.ROOT_URLCONF = urls
    assert flow.send().http == 418


def test_djangos_own_receivers_stay_connected():
    Application()
    for signal, receiver in (request_started, reset_queries), (request_finished, close_caches):
        assert signal.disconnect(receiver)
        signal.connect(receiver)
    assert request_started.disconnect(close_old_connections)
    request_started.connect(close_old_connections)
