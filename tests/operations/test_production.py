import os
import secrets
import subprocess
import sys

from django.conf import settings


def test_productions_settings_pass_djangos_deployment_checks():
    environment = {
        "PATH": os.environ["PATH"],
        "SECRET_KEY": secrets.token_urlsafe(50),
        "ALLOWED_HOSTS": "pay.example.com",
        "DATABASE_URL": "postgres:///never-opened",
        "REDIS_URL": settings.REDIS_URL,
    }
    command = [sys.executable, settings.BASE_DIR / "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert "no issues" in result.stdout
