from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.management.base import BaseCommand

from console.roles import Role
from core.api.clients import issue_key
from core.models import Client


class Command(BaseCommand):
    help = "Makes the sandbox's client, API key and console users, unless they are there."

    def handle(self, *args: Any, **options: Any) -> None:
        client, _ = Client.objects.update_or_create(name="sandbox", defaults={"scopes": settings.API_SCOPES})
        issue_key(client, settings.SANDBOX_API_KEY)
        user, _ = User.objects.get_or_create(
            username=settings.SANDBOX_ADMIN_USER, defaults={"is_staff": True, "is_superuser": True}
        )
        if not user.check_password(settings.SANDBOX_ADMIN_PASSWORD):
            user.set_password(settings.SANDBOX_ADMIN_PASSWORD)
            user.save()
        for role in Role:  # Each logs in with the same password, to try a role or to be the second person.
            colleague, _ = User.objects.update_or_create(
                username=role, defaults={"is_staff": True, "password": user.password}
            )
            colleague.groups.add(Group.objects.get(name=role))
