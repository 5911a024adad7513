from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("wallets", "0001_initial"), ("core", "0002_functions"), ("ledger", "0002_functions")]
    operations = [install(__file__, "spend.sql")]
