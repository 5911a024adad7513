from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("wallets", "0004_protected_states"), ("core", "0005_functions")]
    operations = [install(__file__, "spend.sql")]
