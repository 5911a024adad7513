from django.db import migrations

from core.db.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]
    operations = [
        install(__file__, "post.sql"),
        migrations.RunSQL(
            "ALTER TABLE ledger_entry DROP CONSTRAINT ledger_entry_pkey, REPLICA IDENTITY USING INDEX entry_history"
        ),
        # These go together. Unaware of it, the planner expects few lines, and sorts a whole statement for one page.
        migrations.RunSQL(
            "CREATE STATISTICS entry_kinds (dependencies) ON account, party, currency, kind FROM ledger_entry"
        ),
    ]
