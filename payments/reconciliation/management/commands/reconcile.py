import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.progress import Progress

from core.money import display
from payments.providers.reports.lines import BadReport
from payments.providers.reports.spelling import DATE_ORDERS, DECIMAL_MARKS
from payments.reconciliation.imports import import_file


class Command(BaseCommand):
    help = "Imports and matches a settlement report. Exits 0 if the file could be read, with breaks or without."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="A report from Stripe or Adyen, as CSV.")
        parser.add_argument("--json", action="store_true", help="Print only the counts and totals, as an object.")
        parser.add_argument("--dates", choices=DATE_ORDERS, default="", help="For a file that leaves it open.")
        parser.add_argument("--decimal-mark", choices=DECIMAL_MARKS, default="", help="For a file that leaves it open.")

    def handle(self, *args: Any, file: Path, dates: str, decimal_mark: str, **options: Any) -> None:
        if not file.is_file():
            raise CommandError(f"{file} is not a file.")
        console = Console(stderr=True)
        try:
            with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
                task = bar.add_task("Importing")
                report = import_file(
                    file,
                    name=file.name.encode(errors="replace").decode(),
                    source="the command",
                    progress=lambda percent: bar.update(task, completed=percent),
                    dates=dates,
                    decimal_mark=decimal_mark,
                )
        except (BadReport, OSError) as problem:
            raise CommandError(f"Nothing was imported from {file}.\n{problem}") from None
        if options["json"]:
            self.stdout.write(
                json.dumps({name: getattr(report, name) for name in ("rows", "matched", "breaks", "totals")})
            )
            return
        self.stdout.write(f"{report.rows:,} rows, {report.matched:,} matched, {report.breaks:,} breaks")
        if report.left_out:
            self.stdout.write(f"Overdue movements of its days that the file lacks: {report.left_out:,}")
        for currency, net in sorted(report.totals.items()):
            self.stdout.write(f"Net {display(net, currency)}")
