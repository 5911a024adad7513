import sys

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        # Jobs, invariants, reports and signal receivers register as their modules load.
        autodiscover_modules("tasks", "audit", "reports", "receivers")
        # A thread that waits for the interpreter wakes this often to ask for it, and hundreds may be waiting.
        sys.setswitchinterval(0.05)
