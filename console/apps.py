from django.apps import AppConfig
from django.contrib.admin import apps as admin
from django.db.models.signals import post_migrate


class ConsoleConfig(AppConfig):
    name = "console"
    default = True

    def ready(self) -> None:
        import console.sessions  # noqa: F401  It listens for logins.
        from console.roles import create_groups

        post_migrate.connect(create_groups, sender=self)


class ConsoleAdminConfig(admin.SimpleAdminConfig):
    """Loads only the console's pages. The libraries' own would skip its roles and its audit log."""

    default = False
    default_site = "console.site.ConsoleSite"

    def ready(self) -> None:
        super().ready()
        import console.admin  # noqa: F401
