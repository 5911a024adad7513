from typing import Any

from django.core.management.base import BaseCommand, CommandError

from core.invariants import run_checks


class Command(BaseCommand):
    help = "Checks every invariant against the stored data. Exits 0 only if all hold."

    def handle(self, *args: Any, **options: Any) -> None:
        results = run_checks()
        for statement, offenders in results.items():
            self.stdout.write(f"{'FAIL' if offenders else 'ok  '} {statement}")
            for offender in offenders:
                self.stdout.write(f"       {offender}")
        if broken := sum(map(bool, results.values())):
            raise CommandError(f"{broken} of {len(results)} invariants are broken.")
