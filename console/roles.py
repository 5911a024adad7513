"""A role is a group of that name. Each page and each action names the roles that it is for."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

from django.contrib.auth.models import Group


class Role(StrEnum):
    SUPPORT = "support"
    FINANCE = "finance"
    AUDITOR = "auditor"
    OPERATOR = "operator"


Roles = Collection[Role]
EVERYONE: Roles = tuple(Role)
BOOKKEEPERS: Roles = (Role.FINANCE, Role.AUDITOR)
FINANCE: Roles = (Role.FINANCE,)
OPERATORS: Roles = (Role.OPERATOR,)
AGENTS: Roles = (Role.SUPPORT, Role.FINANCE)
MANAGERS: Roles = (Role.FINANCE, Role.OPERATOR)
SUPERUSERS_ONLY: Roles = ()


def has_role(user: Any, roles: Roles) -> bool:
    """A superuser has every role."""
    if not (user.is_active and user.is_staff):
        return False
    if not user.is_superuser and not hasattr(user, "role_names"):
        user.role_names = set(user.groups.values_list("name", flat=True))
    return user.is_superuser or not user.role_names.isdisjoint(roles)


def create_groups(using: str, **_: object) -> None:
    Group.objects.using(using).bulk_create([Group(name=role) for role in Role], ignore_conflicts=True)
