from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from ops.distribution import SHARDS, CannotDistribute, distribute


class Command(BaseCommand):
    help = "Spreads the database over its Citus cluster, in one transaction. Stop Quittance first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--shards", type=int, default=SHARDS, help="On the first run. Default: %(default)s")

    def handle(self, *args: Any, shards: int, **options: Any) -> None:
        try:
            tables = distribute(shards)
        except CannotDistribute as error:
            raise CommandError(error) from None
        self.stdout.write(f"Distributed {len(tables)} tables." if tables else "Every table is distributed already.")
