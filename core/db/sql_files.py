from pathlib import Path

from django.db import migrations


def install(migration_file: str, name: str) -> migrations.RunSQL:
    """Runs the frozen copy of a `.sql` file that lies beside a migration, named after it."""
    migration = Path(migration_file)
    return migrations.RunSQL([migration.with_name(f"{migration.stem[:4]}_{name}").read_text()])
