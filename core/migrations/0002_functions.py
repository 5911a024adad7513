from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("core", "0001_initial")]
    operations = [install(__file__, "ids.sql"), install(__file__, "lock.sql")]
