from django.db import migrations

from core.sql_files import install


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]
    operations = [
        install(__file__, "post.sql"),
        migrations.RunSQL(
            "ALTER TABLE ledger_entry DROP CONSTRAINT ledger_entry_pkey, REPLICA IDENTITY USING INDEX entry_history"
        ),
    ]
