from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        # Jobs, invariants, reports and signal receivers register as their modules load.
        autodiscover_modules("tasks", "audit", "reports", "receivers")
