from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0002_customer_email")]
    operations = [migrations.AddField("order", "is_paid", models.BooleanField(default=False))]
