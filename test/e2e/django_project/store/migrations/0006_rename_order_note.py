from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("store", "0005_longer_text")]
    operations = [migrations.RenameField("order", "note", "comment")]
