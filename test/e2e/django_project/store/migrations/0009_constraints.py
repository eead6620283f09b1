from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0008_product_slug")]
    operations = [
        migrations.AddConstraint(
            "order", models.CheckConstraint(condition=models.Q(quantity__gte=0), name="order_quantity_not_negative")
        ),
        migrations.AddConstraint("customer", models.UniqueConstraint(fields=["email"], name="customer_email_unique")),
    ]
