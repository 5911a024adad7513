import pytest
from django.conf import settings

SQL_FILES = sorted(settings.BASE_DIR.glob("[a-z]*/sql/*.sql"))


@pytest.mark.parametrize("current", SQL_FILES, ids=lambda path: path.name)
def test_the_newest_migration_holds_the_current_text(current):
    frozen = max(current.parent.parent.glob(f"migrations/*_{current.name}"))
    assert frozen.read_text() == current.read_text()
