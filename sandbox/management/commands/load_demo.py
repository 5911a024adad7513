from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from core import clock
from payments.models import Merchant
from sandbox import demo
from sandbox.client import SandboxClient


class Command(BaseCommand):
    help = "Loads demo data into the running sandbox, once."

    def handle(self, *args: Any, **options: Any) -> None:
        loaded = settings.SANDBOX_DIR / "demo-loaded"
        if not loaded.exists():
            begun = Merchant.objects.filter(pk="demo-shop").values_list("created_at", flat=True).first()
            demo.load(SandboxClient(), (begun or clock.now()).date())
            loaded.touch()
