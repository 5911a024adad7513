import argparse
import os
from pathlib import Path

from aiohttp import web

from sandbox.simulator.credentials import as_variables
from sandbox.simulator.server import BACKLOG, SHUTDOWN_SECONDS, make_app

parser = argparse.ArgumentParser(prog="python -m sandbox.simulator", description="Simulates Stripe and Adyen.")
parser.add_argument("--data-dir", type=Path, required=True)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--webhook-url", required=True, help="/stripe or /adyen is added to it")
parser.add_argument("--hold-webhooks", action="store_true", help="deliver only on POST /_sim/tick")
parser.add_argument("--settings-to", type=Path, metavar="FILE", help="write the variables that connect to it")
options = parser.parse_args()
if not (secret := os.environ.get("SIMULATOR_SECRET")):
    parser.error("set SIMULATOR_SECRET to the secret that the adapters' credentials are derived from")
if options.settings_to:
    variables = as_variables(secret, f"http://127.0.0.1:{options.port}")
    options.settings_to.touch(mode=0o600)
    options.settings_to.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))

web.run_app(
    make_app(options.data_dir, secret, options.webhook_url, hold_webhooks=options.hold_webhooks),
    host="127.0.0.1",
    port=options.port,
    backlog=BACKLOG,
    shutdown_timeout=SHUTDOWN_SECONDS,
    access_log=None,
    print=None,
)
