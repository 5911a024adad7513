"""An example inventory service: it follows the event feed, ignores repeats, and reports each delivery.

A real one stores `items` and `cursor` in one transaction. This one reads the feed from the start each time.
"""

from typing import Any
from urllib.parse import quote

import requests

from sandbox.client import SandboxClient

# It stocks only these, and leaves other spends to whichever client made them.
STOCK = {"demo-sword": "delivered", "demo-shield": "delivered", "demo-potion": "consumed", "demo-dragon": "failed"}


class Inventory:
    def __init__(self, api: SandboxClient) -> None:
        self.api = api
        self.cursor = ""
        self.items: dict[str, str | None] = {}  # By the spend's ID; None once the item is taken back.

    def catch_up(self) -> None:
        while True:
            page = self.api.get("events", after=self.cursor)
            for event in page["results"]:
                if event["type"].startswith("spend.") and event["data"]["item"] in STOCK:
                    self.handle(event["type"], event["data"])
            self.cursor = page["cursor"]
            if not page["next"]:
                return

    def handle(self, event_type: str, spend: dict[str, Any]) -> None:
        if event_type == "spend.refunded":
            self.items[spend["id"]] = None
            return
        result = STOCK[spend["item"]]
        # The spend's ID makes a repeat harmless, here and as the key of the report.
        self.items.setdefault(spend["id"], None if result == "failed" else spend["item"])
        try:
            self.api.post(f"wallets/{quote(spend['player'])}/spends/{spend['id']}/delivery", spend["id"], result=result)
        except requests.HTTPError as error:
            if error.response is None or error.response.status_code != 409:
                raise  # A 409 means that the spend was refunded first, and its own event follows.
