"""One adapter, the simulator behind it, and the webhooks that it sends."""

import secrets
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import requests

from payments.providers.adyen import AdyenProvider
from payments.providers.base import Call, Kind, OperationNotice, ReportReady, Result
from payments.providers.stripe import StripeProvider
from sandbox.clock import MovableClock
from sandbox.simulator.credentials import provider_settings

SECRET = secrets.token_hex()
ADAPTERS = {"stripe": StripeProvider, "adyen": AdyenProvider}

stripe_only = pytest.mark.parametrize("rig", ["stripe"], indirect=True)
full_accounts = pytest.mark.parametrize("rig", ["stripe", "adyen"], indirect=True)
adyen_only = pytest.mark.parametrize("rig", ["adyen"], indirect=True)


@contextmanager
def listening():
    """A local server that keeps what is sent to it, and answers with its `status`, `headers` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.rfile.read(int(self.headers["Content-Length"] or 0)), dict(self.headers)))
            self.send_response(server.status)
            for name, value in server.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(server.body)

        def do_GET(self):
            self.do_POST()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.received, server.status, server.headers, server.body = [], 200, {}, b""
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Rig:
    def __init__(self, name, url, data_dir, receiver):
        self.name, self.url, self.receiver = name, url, receiver
        self.clock = MovableClock(data_dir)
        self.settings = provider_settings(SECRET, url)[name]
        self.provider = self.adapter()

    def make_plain(self):
        """An account with none of the provider's extras, and the settings that production has by default."""
        self.control("accounts", provider=self.name, plain=True)
        self.settings |= {name: False for name, value in self.settings.items() if value is True}
        self.provider = self.adapter()

    def adapter(self, **changes):
        return ADAPTERS[self.name](**self.settings | changes)

    def call(self, kind, amount=1000, currency="EUR", **fields):
        key = f"op_{secrets.token_hex(8)}"
        if kind is Kind.AUTHORIZE:
            fields = {"without": self.provider.missing_features} | fields
        return Call(kind=kind, key=key, amount=amount, currency=currency, created_at=self.clock.now(), **fields)

    def charge(self, token="tok_ok", amount=1000, **fields):
        return self.call(Kind.AUTHORIZE, amount, token=token, capture=True, **fields)

    def hold(self, token="tok_ok", amount=1000, **fields):
        return self.call(Kind.AUTHORIZE, amount, token=token, **fields)

    def change(self, kind, payment, amount, **fields):
        known = {"payment_reference": payment.reference, "multicapture": payment.multicapture}
        return self.call(kind, amount, **known | {"authorized_before": 1000} | fields)

    def finish(self, call):
        """Sends the call as the runner would: again if it is unknown, then waiting for a webhook."""
        outcome = self.provider.send(call)
        if outcome.result is Result.UNKNOWN:
            outcome = self.provider.send(call)
        notices = self.notices()
        if outcome.result is Result.PENDING:
            return next(n.outcome for n in notices if isinstance(n, OperationNotice) and n.key == call.key)
        return outcome

    def notices(self, **time_passed):
        self.clock.move_to(self.clock.now() + timedelta(**time_passed))
        self.control("tick")
        return self.delivered()

    def delivered(self):
        deliveries, self.receiver.received = self.receiver.received, []
        notices = (notice for delivery in deliveries for notice in self.provider.read_webhook(*delivery))
        return [notice for notice in notices if not isinstance(notice, ReportReady)]

    def post(self, path, **body):
        return requests.post(f"{self.url}/_sim/{path}", json=body)

    def control(self, path, **body):
        response = self.post(path, **body)
        assert response.ok, response.text
        return response.json()

    def moved(self, token=None):
        movements = requests.get(f"{self.url}/_sim/movements", {"token": token}).json()["results"]
        return [(movement["kind"], movement["amount"]) for movement in movements]
