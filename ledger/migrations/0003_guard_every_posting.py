from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_functions")]
    operations = [install(__file__, "post.sql")]
