from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("core", "0004_failed_job_item")]
    operations = [install(__file__, "lock.sql"), install(__file__, "emit.sql")]
