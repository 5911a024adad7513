"""A checkout's real processes on a given database, reached only by commands, HTTP and SQL.

No worker and no beat run unless they are started, and the simulator holds its webhooks until the clock is
advanced. So work stays exactly where it is until it is told to go on.
"""

import html
import json
import os
import re
import secrets
import sys
import uuid
from datetime import timedelta

import psycopg
import requests

from sandbox.clock import MovableClock
from sandbox.folder import DataFolder
from sandbox.processes import Supervisor, keep_traffic_local

# The dump holds hashes of these. They open nothing but a database that is loaded from it.
SECRETS = {"api_key": "qk_upgrade_test", "admin_password": "upgrade test", "simulator_secret": "upgrade test"}
# The dump holds these in place of addresses, since every run has ports of its own.
SIMULATOR, RECEIVER = "http://simulator.invalid", "http://receiver.invalid"


class Installation(Supervisor):
    def __init__(self, checkout, data_dir, database_url, redis_url):
        super().__init__(data_dir / "logs")
        keep_traffic_local()
        own = {"namespace": f"upgrade-{uuid.uuid4().hex}", "secret_key": secrets.token_hex()}
        (data_dir / "sandbox-secrets.json").write_text(json.dumps(SECRETS | own))
        folder = DataFolder(data_dir)
        folder.prepare()
        folder.record(database_url=database_url, redis_url=redis_url)
        self.url, self.simulator_url = folder.addresses["url"], folder.addresses["simulator_url"]
        self.data_dir, self.database_url = data_dir, database_url
        self.clock = MovableClock(data_dir)
        self._manage = [sys.executable, checkout / "manage.py"]
        variables = {"QUITTANCE_DATA_DIR": str(data_dir), "PYTHONPATH": str(checkout)}
        variables["SIMULATOR_SECRET"] = SECRETS["simulator_secret"]
        self._options = {"env": os.environ | variables, "cwd": data_dir}

    def command(self, name, *options):
        """Raises, with the end of its output, if it fails."""
        self.run(name, [*self._manage, name, *options], **self._options)

    def process(self, name, *options):
        return self.start(name, [*self._manage, name, *options], **self._options)

    def serve(self):
        web = self.process("web", "--host=127.0.0.1", f"--port={self.url.rpartition(':')[2]}")
        options = [f"--port={self.simulator_url.rpartition(':')[2]}", f"--data-dir={self.data_dir}"]
        options += [f"--webhook-url={self.url}/v1/provider-webhooks", "--hold-webhooks"]
        simulator = self.start("simulator", [sys.executable, "-m", "sandbox.simulator", *options], **self._options)
        self.wait_until(lambda: _answers(f"{self.simulator_url}/_sim/movements"), simulator)
        self.wait_until(lambda: _answers(f"{self.url}/v1/sandbox/clock"), web)

    def sql(self, statement):
        with psycopg.connect(self.database_url, autocommit=True) as session:
            cursor = session.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def request(self, method, path, body=None, key=None):
        headers = {"Authorization": f"Bearer {SECRETS['api_key']}", "Idempotency-Key": key}
        return requests.request(method, f"{self.url}/v1/{path}", json=body, headers=headers, timeout=300)

    def get(self, path):
        return _checked(self.request("GET", path)).json()

    def post(self, path, **body):
        return _checked(self.request("POST", path, body, uuid.uuid4().hex)).json()

    def advance(self, **span):
        """With no arguments, only finishes the work and the webhooks in flight."""
        self.post("sandbox/clock", advance_to=(self.clock.now() + timedelta(**span)).isoformat())

    def sim(self, path, **body):
        return _checked(requests.post(f"{self.simulator_url}/_sim/{path}", json=body, timeout=300)).json()

    def movements(self):
        return _checked(requests.get(f"{self.simulator_url}/_sim/movements", timeout=60)).json()["results"]

    def act(self, user, page, label, **entries):
        """Logs in to the console, presses a button on a page, and confirms. Returns the last page."""
        with requests.Session() as browser:

            def submit(form, **given):
                inputs = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', form.text)
                return _checked(browser.post(form.url, {name: html.unescape(value) for name, value in inputs} | given))

            login = browser.get(f"{self.url}/admin/login/?next=/admin/")
            submit(login, username=user, password=SECRETS["admin_password"])
            shown = _checked(browser.get(f"{self.url}/admin/{page}"))
            button = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>\s*{label}\s*</a>', shown.text)
            assert button, f"{page} has no button {label}"
            entries["reason"] = "For the upgrade test"
            shown = submit(browser.get(self.url + html.unescape(button[1])), **entries)
            if 'id="effect"' in shown.text:
                shown = submit(shown, **entries)
            assert 'id="action"' not in shown.text, re.findall(r'role="alert".*', shown.text)
            return shown.text


def _answers(url):
    try:
        return requests.get(url, timeout=5).status_code < 500
    except requests.RequestException:
        return False


def _checked(response):
    assert response.ok, f"{response.status_code} from {response.url}: {response.text[:2000]}"
    return response
