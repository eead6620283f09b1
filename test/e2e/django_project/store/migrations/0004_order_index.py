from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0003_order_is_paid")]
    operations = [
        migrations.AddIndex("order", models.Index(fields=["is_paid", "quantity"], name="order_paid_quantity"))
    ]
