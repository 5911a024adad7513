from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.template.defaultfilters import pluralize

from ops import restore


class Command(BaseCommand):
    help = "Reads back what the providers did since a restored backup. Exits 0 once all of them are resumed."

    def add_arguments(self, parser: CommandParser) -> None:
        step = parser.add_mutually_exclusive_group()
        step.add_argument("--begin", action="store_true", help="Pause the providers. Do this before anything runs.")
        step.add_argument(
            "--complete",
            nargs="+",
            default=[],
            choices=list(settings.PROVIDERS),
            help="Your word that these providers' imported reports hold all of their activity.",
        )

    def handle(self, *args: Any, begin: bool, complete: list[str], **options: Any) -> None:
        if begin:
            restore.begin()
            self.stdout.write("The providers and scheduled payouts are paused. Start Quittance, then run catch_up.")
            return
        if not restore.pauses():
            raise CommandError("No provider is paused for a restore. After one, run `catch_up --begin` first.")
        for pause in restore.pauses():
            provider = pause.provider
            recovered, open_breaks, waits_for = restore.catch_up(pause, is_complete=provider in complete)
            standing = f"It stays paused for {waits_for}." if waits_for else "It is resumed."
            found = (
                f"{recovered:,} row{pluralize(recovered)} recovered, {open_breaks:,} break{pluralize(open_breaks)} open"
            )
            self.stdout.write(f"{provider}: {found}. {standing}")
        if restore.pauses():
            raise CommandError("Not caught up yet. Run this again later.")
