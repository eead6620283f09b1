from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0004_order_index")]
    operations = [
        migrations.AlterField("customer", "name", models.CharField(max_length=200)),
        migrations.AlterField("order", "note", models.TextField()),
    ]
