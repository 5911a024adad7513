from typing import Any

import segno
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from console import login
from console.kit import actions
from console.roles import Role


class Command(BaseCommand):
    help = "Adds a console user, or replaces one's password and authenticator, and prints both once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--roles", nargs="+", default=[], choices=[role.value for role in Role], help="to add")
        parser.add_argument("--superuser", action="store_true", help="has every role, and manages the staff")

    @transaction.atomic
    def handle(self, *args: Any, username: str, roles: list[str], superuser: bool, **options: Any) -> None:
        user = User.objects.filter(username=username).first() or User(username=username)
        if not (user.pk or roles or superuser):
            raise CommandError("A new user needs --roles or --superuser.")
        try:
            user.clean_fields(exclude=["password"])
        except ValidationError as error:
            raise CommandError(error.messages[0]) from None
        user.is_active, user.is_superuser = True, user.is_superuser or superuser
        password, authenticator = login.enrol(user)
        user.groups.add(*Group.objects.filter(name__in=roles))
        added = ", ".join(["superuser"] * superuser + roles) or "no role"
        actions.log(None, "Enrol staff", user, f"Gives {user} a new password and authenticator, and adds {added}.")
        segno.make(authenticator).terminal(self.stdout._out, compact=True)
        self.stdout.write(f"Password: {password}\nAuthenticator: {authenticator}")
