from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.template.defaultfilters import pluralize

from core.money import EXPONENTS
from ops import provider_checks
from ops.rehearsal import Rehearsal
from payments.models import ProviderPause
from payments.providers.accounts import Check, Verdict
from payments.routing import adapter


class Command(BaseCommand):
    help = "Reads each connected provider's account. Exits 0 only if all of them suit the settings."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--rehearse", action="store_true", help="Also run each flow with test cards. Not live.")
        parser.add_argument("--currency", help="Of the rehearsal. By default one that is in use, or EUR.")
        parser.add_argument(
            "--wait", type=int, default=120, metavar="SECONDS", help="For each provider's webhooks; 120 by default."
        )

    def handle(self, *args: Any, rehearse: bool, currency: str | None, wait: int, **options: Any) -> None:
        providers = [adapter(name) for name in settings.PROVIDERS]
        if not providers:
            raise CommandError("No provider is connected. Set STRIPE_API_KEY or ADYEN_API_KEY.")
        if currency and currency not in EXPONENTS:
            raise CommandError("--currency must be an ISO 4217 code in capitals, such as EUR.")
        if rehearse and (live := [provider.name for provider in providers if provider.is_live]):
            raise CommandError(f"--rehearse needs test keys, and those of {' and '.join(live)} are live.")
        if rehearse and (pause := ProviderPause.objects.filter(provider__in=list(settings.PROVIDERS)).first()):
            raise CommandError(f"{pause} is paused, so nothing may be sent to it. Resume it first.")
        problems = 0
        for provider in providers:
            name, needs = provider.name, provider_checks.needs_of(provider.name)
            problems += self.show(f"{name.title()}: the account", provider_checks.check(provider, needs))
            if rehearse:
                in_use = needs.payout_currencies or needs.currencies or ["EUR"]
                accounts = [*needs.payout_accounts.values(), settings.DEFAULT_PAYOUT_ACCOUNTS.get(name, "")]
                rehearsal = Rehearsal(
                    provider,
                    currency=currency or ("EUR" if "EUR" in in_use else in_use[0]),
                    payout_account=accounts[0],
                    wait_seconds=wait,
                )
                problems += self.show(f"{name.title()}: the rehearsal", rehearsal.run())
        if getattr(settings, "SIMULATOR_URL", "") or settings.SIMULATED_PROVIDERS:
            self.stdout.write("This was the simulator, which says nothing about a real account.")
        if problems:
            raise CommandError(f"{problems} problem{pluralize(problems)} found.")
        self.stdout.write("Each account suits the settings.")

    def show(self, heading: str, checks: Iterable[Check]) -> int:
        """Returns how many are problems."""
        self.stdout.write(heading)
        problems = 0
        for check in checks:
            problems += check.verdict is Verdict.PROBLEM
            self.stdout.write(f"  {check.verdict:<8} {check.text}")
        return problems
