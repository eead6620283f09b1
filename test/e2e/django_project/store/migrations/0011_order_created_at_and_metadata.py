from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    dependencies = [("store", "0010_remove_customer_fax")]
    operations = [
        migrations.AddField("order", "created_at", models.DateTimeField(db_default=Now())),
        migrations.AddField("order", "metadata", models.JSONField(default=dict)),
    ]
