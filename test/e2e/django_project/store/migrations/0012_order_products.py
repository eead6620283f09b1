from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0011_order_created_at_and_metadata")]
    operations = [migrations.AddField("order", "products", models.ManyToManyField("store.Product"))]
