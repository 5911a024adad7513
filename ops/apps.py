from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class OpsConfig(AppConfig):
    name = "ops"

    def ready(self) -> None:
        from ops.distribution import keep_distributed

        # Django sends this signal only for an app that has models.
        post_migrate.connect(keep_distributed, sender=apps.get_app_config("core"))
