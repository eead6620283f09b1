from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("store", "0009_constraints")]
    operations = [migrations.RemoveField("customer", "fax")]
