from typing import Any

from django.core.management.base import BaseCommand

from ledger.rebuild import rebuild_balances, rebuild_rollups


class Command(BaseCommand):
    help = "Rebuilds every stored balance and roll-up from the entries. Safe to run under traffic."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"Balances corrected: {rebuild_balances()}")
        self.stdout.write(f"Roll-ups corrected: {rebuild_rollups()}")
