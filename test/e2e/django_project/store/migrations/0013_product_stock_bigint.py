from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0012_order_products")]
    operations = [migrations.AlterField("product", "stock", models.BigIntegerField())]
