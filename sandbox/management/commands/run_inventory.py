import time
from typing import Any

import requests
from django.core.management.base import BaseCommand

from sandbox.client import SandboxClient
from sandbox.inventory import Inventory


class Command(BaseCommand):
    help = "Runs the example inventory service."

    def handle(self, *args: Any, **options: Any) -> None:
        inventory = Inventory(SandboxClient())
        while True:
            try:
                inventory.catch_up()
            except requests.RequestException as error:
                self.stderr.write(f"Trying again: {error}")
            time.sleep(1)
