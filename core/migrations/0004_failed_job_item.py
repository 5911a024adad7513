from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("core", "0003_removed_endpoints")]
    operations = [migrations.RenameModel("SetAside", "FailedJobItem")]
