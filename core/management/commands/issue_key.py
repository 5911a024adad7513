from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from core.api.clients import issue_key
from core.models import Client


class Command(BaseCommand):
    help = "Prints a new API key for a client, and makes the client if it is new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("client")
        parser.add_argument("--scopes", nargs="+", default=[], choices=settings.API_SCOPES, help="for a new client")
        parser.add_argument("--merchant", default="", help="binds a new client to one merchant")

    def handle(self, *args: Any, client: str, scopes: list[str], merchant: str, **options: Any) -> None:
        known = Client.objects.filter(name=client).first()
        if known and (scopes or merchant):
            raise CommandError(f"{client} exists. Change its scopes or merchant in the console.")
        if not known and not scopes:
            raise CommandError("A new client needs --scopes.")
        self.stdout.write(issue_key(known or Client.objects.create(name=client, scopes=scopes, merchant=merchant)))
