import sys

from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        from core.db.checks import check_fields  # It needs the models.

        checks.register(check_fields, checks.Tags.models)
        # Refusals, jobs, invariants, reports and the products' handlers register as their modules load.
        autodiscover_modules("refusals", "tasks", "audit", "reports", "handlers")
        # A thread that waits for the interpreter wakes this often to ask for it, and hundreds may be waiting.
        sys.setswitchinterval(0.05)
